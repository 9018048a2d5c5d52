package rewrite

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

func outputRewriter(t testing.TB, rules ...backends.Replacement) *Rewriter {
	t.Helper()
	rewriter, err := New(backends.Transforms{Output: rules})
	if err != nil {
		t.Fatal(err)
	}
	return rewriter
}

// rewriteDeltas returns what each piece lets out of a Stream, and last what the end of the run does.
func rewriteDeltas(rewriter *Rewriter, pieces []string) []string {
	released := make([]string, len(pieces)+1)
	at := 0
	stream := backends.NewStream(backends.StreamOptions{
		NewFilter: rewriter.NewFilter, Emit: func(event turn.Event) { released[at] += event.Text },
	})
	defer stream.Close()
	for ; at < len(pieces); at++ {
		stream.Delta(pieces[at])
	}
	stream.Finish("")
	return released
}

func expectDeltasJoinToOutput(t *testing.T, rules []backends.Replacement, pieces []string) {
	t.Helper()
	rewriter := outputRewriter(t, rules...)
	released, want := rewriteDeltas(rewriter, pieces), rewriter.Output(string([]rune(strings.Join(pieces, ""))))
	if strings.Join(released, "") != want ||
		slices.ContainsFunc(released, func(s string) bool { return !utf8.ValidString(s) }) {
		t.Fatalf("rules %q on %q gave %q, want %q", rules, pieces, released, want)
	}
}

func TestRewriterHoldsBackOnlyWhatAMatchCouldNeed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ from, to, pieces, want string }{
		{`red basket`, "blue", "a re|d bas|ket| or re|ad", "a ||blue| or |read|"},
		{`\bcat\b`, "dog", "cat|s cat| concat|.", "|cats |dog concat|.|"},
		{`^Sure, `, "", "Su|re, Sure|, ", "|Sure|, |"},
		{`done$`, "DONE", "done| done", "|done |DONE"},
		{`(?m)^#+ `, "", "a #|\n#|# b", "a #|\n|b|"},
		{`(\d+)-(\d+)`, "$2nd $1", "x 1|2-3|4 y", "x ||34nd 12 y|"},
		{`(?s)<t>.*?</t>`, "", "a<t>b|c</|t>|d", "a|||d|"},
		{`é`, "e", "caf\xc3|\xa9 \xff|\xe2\x82", "caf|e \ufffd||\ufffd\ufffd"},
	} {
		released := rewriteDeltas(outputRewriter(t, backends.Replacement{From: c.from, To: c.to}),
			strings.Split(c.pieces, "|"))
		got := strings.Join(released, "|")
		if got != c.want {
			t.Errorf("%s on %q: got %q, want %q", c.from, c.pieces, got, c.want)
		}
	}
}

func TestRewriterTemplates(t *testing.T) {
	t.Parallel()
	for to, want := range map[string]string{
		"$1st": "ast", "${1}0": "a0", "[$&]": "[ab]", "$$1": "$1", "${x}$<x>$x": "bbb", "$HOME $": "$HOME $",
		"$3.": ".",
	} {
		got := outputRewriter(t, backends.Replacement{From: `(a)(?P<x>b)(c)?`, To: to}).Output("ab")
		if got != want {
			t.Errorf("%s: got %q, want %q", to, got, want)
		}
	}
}

func TestRewriterNamesABrokenRule(t *testing.T) {
	t.Parallel()
	for rule, want := range map[backends.Replacement]string{
		{From: `a(?=b)`, To: ""}: `textTransforms.input\[1\].from "a\(\?=b\)".*no lookaround`,
		{From: ``, To: "x"}:      `input\[1\].from.*empty`,
		{From: `(a)`, To: "$5"}:  `input\[1\].to: \$5 names no group.*write \$\$`,
		{From: `a`, To: "${x}"}:  `\$\{x\} names no group`,
	} {
		_, err := New(backends.Transforms{Input: []backends.Replacement{{From: "a", To: "b"}, rule}})
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%q: %v", rule, err)
		}
	}
}

func randomExpression(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if depth == 0 {
		return pick("a", "b", "ab", "é", " ", ".", `(?s:.)`, `\w`, `[^a]`, `\n`, "(?i:A)", "^", "$", "(?m:^)", "(?m:$)",
			`\b`, `\B`, "(?:)")
	}
	left, right := randomExpression(random, random.IntN(depth)), randomExpression(random, depth-1)
	return pick(left+right, left+right, "(?:"+left+"|"+right+")", "("+right+")",
		"("+right+")"+pick("*", "+", "?", "*?", "+?", "??", "{1,2}"))
}

func TestRewrittenDeltasCutAnywhereJoinToTheRewrittenText(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	letters := []string{"a", "a", "b", "b", "A", " ", "\n", "é", "😀", "\xff", "\xc3"}
	for range 10_000 {
		rules := make([]backends.Replacement, 1+random.IntN(3))
		for i := range rules {
			first, second := randomExpression(random, random.IntN(3)), randomExpression(random, random.IntN(4))
			rules[i] = backends.Replacement{From: "(" + first + ")(" + second + ")",
				To: []string{"", "a", "<$2|$1>", "[$&]"}[random.IntN(4)]}
		}
		var text string
		for range random.IntN(14) {
			text += letters[random.IntN(len(letters))]
		}
		var pieces []string
		for text != "" {
			cut := min(random.IntN(5), len(text))
			pieces, text = append(pieces, text[:cut]), text[cut:]
		}
		expectDeltasJoinToOutput(t, rules, pieces)
	}
}

func FuzzRewrittenDeltas(f *testing.F) {
	f.Add(`(\bab*)|c$`, "abb é c", uint8(2))
	f.Fuzz(func(t *testing.T, from, text string, size uint8) {
		rules := []backends.Replacement{{From: from, To: "<$&>"}}
		if _, err := New(backends.Transforms{Output: rules}); err != nil {
			return
		}
		var pieces []string
		for piece := range slices.Chunk([]byte(text), int(size)+1) {
			pieces = append(pieces, string(piece))
		}
		expectDeltasJoinToOutput(t, rules, pieces)
	})
}

func TestRewriterScansHeldTextOnce(t *testing.T) {
	t.Parallel()
	const deltas, delta = 20_000, "some words "
	filter := outputRewriter(t, backends.Replacement{From: `(?s)<think>.*?</think>`, To: ""}).NewFilter().(*textFilter)
	released := filter.Write("<think>", false)
	for range deltas {
		released += filter.Write(delta, false)
	}
	released += filter.Write("</think>answer", false)
	steps := filter.rules[0].steps
	if released != "answer" || steps > deltas*len(delta)+100 {
		t.Errorf("released %.40q in %d steps", released, steps)
	}
}

func BenchmarkRewrite8MiB(b *testing.B) {
	const delta = "the red fox ran "
	for _, from := range []string{`red basket`, `\b(\w+) fox\b`, `(?s)the.*never`} {
		b.Run(from, func(b *testing.B) {
			for b.Loop() {
				filter := outputRewriter(b, backends.Replacement{From: from, To: "x"}).NewFilter().(*textFilter)
				for range 8 << 20 / len(delta) {
					filter.Write(delta, false)
				}
				filter.Write("", true)
			}
		})
	}
}
