package backends

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

func TestCutDoesNotDependOnTheDeltas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringOfN(rapid.RuneFrom([]rune("ab é\n")), 1, 3, -1)
		stops := rapid.SliceOfN(word, 0, 3).Draw(t, "stops")
		deltas := rapid.SliceOfN(word, 0, 12).Draw(t, "deltas")
		maxTokens := rapid.IntRange(0, 8).Draw(t, "maxTokens")
		said := strings.Join(deltas, "")

		whole, pieces := cutoff{stop: stops, maxTokens: maxTokens}, cutoff{stop: stops, maxTokens: maxTokens}
		want, got := whole.write(said, true), ""
		for _, delta := range deltas {
			got += pieces.write(delta, false)
		}
		got += pieces.write("", true)
		if got != want || pieces.cut != whole.cut {
			t.Fatalf("in pieces %q %+v, and whole %q %+v", got, pieces.cut, want, whole.cut)
		}
		for _, stop := range stops {
			if strings.Contains(got, stop) {
				t.Fatalf("%q holds the stop text %q", got, stop)
			}
		}
		switch cut := whole.cut; {
		case cut.Reason == "" && got != said, !strings.HasPrefix(said, got+cut.Text):
			t.Fatalf("%q became %q with %+v", said, got, cut)
		case maxTokens > 0 && cut.Tokens > int64(maxTokens):
			t.Fatalf("%q has %d tokens", got, cut.Tokens)
		}
	})
}

func TestDiscardedTextCostsNoTokens(t *testing.T) {
	var ended error
	stream := NewStream(StreamOptions{MaxTokens: 2, Abort: func(cause error) { ended = cause }})
	defer stream.Close()
	stream.Delta("1234567")
	stream.Discard()
	stream.Delta("abcdefgh")
	if ended != nil {
		t.Fatalf("the run ended within its limit: %v", ended)
	}
	stream.Delta("ijk")
	stream.Discard()
	stream.Message()
	stream.Delta("more")
	text, _ := stream.Finish("closing")
	if text != "abcdefgh" || ended == nil || stream.Cut().Reason != turn.StopLength {
		t.Errorf("the answer is %q, after %v and %+v", text, ended, stream.Cut())
	}
}

func TestOnlyClosedSchemasAreStrict(t *testing.T) {
	const closed = `"type":"object","additionalProperties":false,"required":["a"],"properties":{"a":`
	for schema, want := range map[string]bool{
		`{` + closed + `{"type":["string","null"]}}}`:              true,
		`{` + closed + `{"type":"array","items":{"$ref":"#"}}}}`:   true,
		`{` + closed + `{"type":"string"},"b":{"type":"string"}}}`: false,
		`{` + closed + `{"type":"string","minLength":2}}}`:         false,
		`{` + closed + `{"anyOf":[{"type":"object"}]}}}`:           false,
		`{` + closed + `{"type":"array"}}}`:                        false,
		`{"type":"object"}`:                                        false,
		`{"type":"string"}`:                                        false,
	} {
		if IsStrict([]byte(schema)) != want {
			t.Errorf("%s: want %v", schema, want)
		}
	}
}
