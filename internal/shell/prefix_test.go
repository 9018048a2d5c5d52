package shell

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func prefixes(t testing.TB, texts ...string) (parsed []Prefix) {
	t.Helper()
	for _, text := range texts {
		prefix, err := ParsePrefix(text)
		if err != nil {
			t.Fatalf("%q %v", text, err)
		}
		parsed = append(parsed, prefix)
	}
	return parsed
}

func TestOnlyOnePlainCommandIsItsPrefix(t *testing.T) {
	t.Parallel()
	list := prefixes(t, "make test", "git diff", `"./my tool"`, "ls", "echo '*'")
	for _, line := range []string{
		"make test", "  make \t test\n", "make test;", "make test -j4 NAME=x", `'make' "te"st`, `m\ake test`,
		"git diff HEAD~1 HEAD@{2}", `./my\ tool x`, "ls *.go", `ls '$(id); x' "a|b" \; 'x>y' 'end$'`, "ls 'a\nb'",
		`echo \*`, "ls việt",
	} {
		if !Allows(list, line) {
			t.Errorf("%q is not allowed", line)
		}
	}
	for _, line := range []string{
		"", "make", "make tests", "Make test", "./make test", "make -C / test", "'make test'", "echo *",
		"make test; id", "make test\nid", "make test && id", "make test || id", "make test | sh", "make test |& sh",
		"make test &", "make test & id", "! make test", "(make test)", "{ make test; }", "time make test",
		"coproc make test", "make test; make test", "if make test; then :; fi", "ls() { id; }",
		"make test $(id)", "make test `id`", `make test "$(id)"`, "make test \"`id`\"", "make test <(id)",
		"make test $HOME", "make test ${x:=y}", "make test $((1))", "make test $[1]", `make test $'\x41'`,
		`make test $"x"`, "make test $=x", "make test =id", "make test *(e:id:)", "make test ~", "make test A=~/x",
		"make test {a,b}", "make test {1..9}", `make test {"a",b}`, "make {test,x}", "make tes?", "mak* test",
		"make [t]est", "make test >x", "make test 2>&1", "make test <x", "make test <<<x", "make test <<E\nx\nE",
		">x make test", "PATH=. make test", "make test # x", "# x\nmake test", "make test \\\nx", "make test\\",
		"make\rtest", "make test\x00; id", "make\u00a0test", "make test \xff", "make test 'open",
		"ls " + strings.Repeat("x", longestLine),
	} {
		if Allows(list, line) {
			t.Errorf("%.80q is allowed", line)
		}
	}
	if Allows(nil, "ls") || Allows([]Prefix{{}}, "ls") {
		t.Error("an empty list or prefix allows a command")
	}
}

func TestAPrefixThatCouldMatchNothingIsRefused(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"", " ", "*", "git *", "a; b", "a | b", "A=1 make", "$EDITOR", "~/bin/x", "a >b", "'a",
	} {
		if _, err := ParsePrefix(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

// The line runs in a shell that has no programs, in an empty folder, where the function show is all that can print.
func TestBashMakesTheSameWordsOfAnAllowedLine(t *testing.T) {
	t.Parallel()
	list, folder := prefixes(t, "show it"), t.TempDir()
	pieces := rapid.SampledFrom([]string{
		"a", "b", "show", " ", " ", "\t", "\n", "'", "''", `"`, `""`, `\`, `\\`, "$", "`", ";", "&", "|", "<", ">", "(",
		")", "{", "}", ",", "..", "~", "=", ":", "#", "!", "*", "[", "]", "é", "'a b'", `"a\b"`, `"\$"`, "1",
	})
	tails := rapid.Map(rapid.SliceOfN(pieces, 1, 8), func(tail []string) string { return strings.Join(tail, "") })
	rapid.Check(t, func(t *rapid.T) {
		var line string
		for tries := 0; !Allows(list, line); tries++ {
			line = "show it "
			if tries < 20 {
				line += tails.Draw(t, "tail")
			}
		}
		bash := exec.Command("bash", "--norc", "-c", `PATH=; show() { printf '%s\0' show "$@"; }`+"\n"+line)
		bash.Dir, bash.Env = folder, []string{"HOME=/home"}
		printed, err := bash.CombinedOutput()
		var want strings.Builder
		words, _ := split(line)
		for _, word := range words {
			want.WriteString(word.text + "\x00")
		}
		if err != nil || string(printed) != want.String() {
			t.Fatalf("bash made %q of %q, and we %q; %v", printed, line, want.String(), err)
		}
	})
}

func FuzzAllowedLinesAreOneCommand(f *testing.F) {
	for _, seed := range []string{"make test -k", `make "test" 'a;b' \|`, "make test; id", "make test $(id) >x"} {
		f.Add(seed)
	}
	list := prefixes(f, "make test")
	f.Fuzz(func(t *testing.T, line string) {
		if !Allows(list, line) {
			return
		}
		words, _ := split(line)
		var quoted []string
		for _, word := range words {
			quoted = append(quoted, "'"+strings.ReplaceAll(word.text, "'", `'\''`)+"'")
		}
		again, simple := split(strings.Join(quoted, " "))
		if simple && !slices.EqualFunc(words, again, func(a, b word) bool { return a.text == b.text }) {
			t.Errorf("%q has the words %v, and once they are quoted %v", line, words, again)
		}
		for _, more := range []string{"; id", "\nid", " | id", " $(id)", " >x", " &"} {
			if Allows(list, line+more) {
				t.Errorf("%q is allowed", line+more)
			}
		}
	})
}
