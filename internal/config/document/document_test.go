package document_test

import (
	"encoding/json"
	"flag"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

// TestMain fixes the property test's seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

type sample struct {
	Name  string              `json:"name"`
	Count int                 `json:"count"`
	Lists map[string][]string `json:"lists"`
}

// read writes the files into one folder, and decodes the one called main.
func read(t *testing.T, files map[string]string) (value sample, err error) {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		check.Write(t, folder, name, content)
	}
	root, _, err := document.Read(filepath.Join(folder, "main"))
	if err != nil {
		return value, err
	}
	decoder := document.Decoder{Getenv: func(string) string { return "" }}
	decoder.Strict(root, &value)
	return value, decoder.Err()
}

const everySyntax = "// head\n{name/* c */: 'it\\'s \\\n\\u00e9 // text', \"count\": 0x10,\n" +
	" lists: {khóa: ['a',], $b: null},}\n/* tail */"

func TestEveryWayOfSavingAFileReadsTheSame(t *testing.T) {
	t.Parallel()
	crlf := strings.ReplaceAll(everySyntax, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	want := sample{Name: "it's é // text", Count: 16, Lists: map[string][]string{"khóa": {"a"}, "$b": nil}}
	for _, content := range []string{everySyntax, crlf, "\uFEFF" + everySyntax, utf16} {
		if got, err := read(t, map[string]string{"main": content}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", content, got, err)
		}
	}
}

func TestEveryEscapeOfJSON5IsValid(t *testing.T) {
	t.Parallel()
	got, err := read(t, map[string]string{
		"main": `{other: '\0', n\u0061me: "\x41\xe9\v\b\/\q\é\ud83d\ude00\\x41` + "\t\\\u2028" + `"}`,
	})
	check.Mentions(t, err, "other: unknown key")
	check.Equal(t, got.Name, "Aé\v\b/qé😀\\x41\t")
	for _, bad := range []string{`\x4`, `\u12`, `\01`, `\7`, `C:\users`} {
		_, err := read(t, map[string]string{"main": `{name: "` + bad + `"}`})
		check.Mentions(t, err, "bad escape")
	}
}

func TestIncludesMergeInOrderUnderTheirSiblings(t *testing.T) {
	t.Parallel()
	got, err := read(t, map[string]string{
		"main":  `{$include: ["sub/a", "sub/b"], lists: {own: ["main"]}}`,
		"sub/a": `{name: "a", count: 1, lists: {both: ["a"], own: ["a"]}}`,
		"sub/b": `{name: "b", lists: {both: {$include: "c"}}}`,
		"sub/c": `["c"]`,
	})
	want := sample{Name: "b", Count: 1, Lists: map[string][]string{"both": {"a", "c"}, "own": {"main"}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsNameFileLineAndKey(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		"{name: 'a',\nname: 'b'}":          "main:2: name: this key is already set on line 1",
		"{}\n/* open":                      "main:2: this comment is never closed",
		"{name: 'a'\ncount: 1}":            "main:2: name: expected a comma",
		"{\nlists: {a: []":                 "main:2: lists: the bracket that opens here is never closed",
		"{\nname: 'a}\n":                   "main:2: name: this string is not closed",
		"{\nname: bare}":                   "main:2: name: expected a value",
		"{\nname: '\xe9'}":                 "main:2: name: this string is not UTF-8",
		"{lists: {\nmy-cli: []}}":          `main:2: lists: the key "my-cli" needs quotes`,
		"{}\n}":                            "main:2: the file goes on",
		"{\n$include: 'missing'}":          "main:2: $include: open ",
		"{$include: 'main'}":               "the files include each other",
		"{lists: {$include: 'wrong'}}":     "wrong:3: lists.a[1]: must be a string, not a number",
		"{$include: 'unclosed', name: ''}": "unclosed:2: name: this string is not closed",
		strings.Repeat("[", 1000):          "nested more than 64 deep",
	} {
		_, err := read(t, map[string]string{"main": content, "wrong": "{\na: ['',\n1]}", "unclosed": "{\nname: '}"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", content, err, want)
		}
	}
}

func TestAnyJSONReadsBackAsWritten(t *testing.T) {
	t.Parallel()
	text := rapid.String().Filter(func(s string) bool {
		return !strings.Contains(s, "\x00") && !strings.Contains(s, "${")
	})
	rapid.Check(t, func(t *rapid.T) {
		want := sample{
			Name:  text.Draw(t, "name"),
			Count: rapid.IntRange(0, 1<<53).Draw(t, "count"),
			Lists: rapid.MapOf(text, rapid.SliceOf(text)).Draw(t, "lists"),
		}
		content, _ := json.MarshalIndent(want, "", "\t")
		root, err := document.Parse("main", content)
		if err != nil {
			t.Fatal(err)
		}
		var got sample
		var decoder document.Decoder
		decoder.Strict(root, &got)
		if decoder.Err() != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v", got, decoder.Err())
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(everySyntax)
	f.Add(`{"a": [1e3, -0.5, +Infinity, .5, true, {}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		_, err := document.Parse("main", []byte(content))
		if err != nil && !strings.HasPrefix(err.Error(), "main:") {
			t.Errorf("the error does not start with the file: %v", err)
		}
	})
}
