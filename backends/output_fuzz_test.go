package backends

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// parseOutput feeds a parser, and also returns the last message as it was streamed.
func parseOutput(parser outputParser, pieces [][]byte) (result Result, streamed string, err error) {
	stream := newStream(Job{Timeout: time.Hour, Emit: func(event turn.Event) {
		if event.Type == turn.EventMessage {
			streamed = ""
		}
		if event.Type == turn.EventDelta {
			streamed += event.Text
		}
	}}, func(error) {})
	defer stream.close()
	for _, piece := range pieces {
		parser.Feed(bytes.Clone(piece), stream)
	}
	result, err = parser.answer(stream, true)
	stream.finish(result.Text)
	return result, streamed, err
}

func FuzzJSONOutputStreamsItsAnswer(f *testing.F) {
	captures, _ := filepath.Glob("testdata/one-shot/*")
	for _, path := range captures {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data, true)
		f.Add(data, false)
	}
	f.Fuzz(func(t *testing.T, output []byte, whole bool) {
		complaintIn(string(output))
		result, streamed, err := parseOutput(&jsonOutput{whole: whole, idFields: []string{"session_id"}}, slices.Collect(bytes.Lines(output)))
		if usage := result.Usage; err == nil && (streamed != validUTF8(result.Text) || min(usage.Input, usage.Output, usage.CacheRead) < 0) {
			t.Errorf("answered %+v, streamed %q", result, streamed)
		}
	})
}

func FuzzTextOutputIsTheSameWhereverItIsCut(f *testing.F) {
	f.Add([]byte("\ufeff\r\n  héllo\r\n\r\nworld \r\n"), uint8(0))
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		output = output[:min(len(output), longestHeldSpace)]
		want, _, _ := parseOutput(&textOutput{}, [][]byte{output})
		got, streamed, err := parseOutput(&textOutput{}, slices.Collect(slices.Chunk(output, int(size)+1)))
		if got.Text != want.Text || err == nil && (streamed != validUTF8(got.Text) || strings.HasSuffix(got.Text, "\n")) {
			t.Errorf("whole %q, cut %q, streamed %q", want.Text, got.Text, streamed)
		}
	})
}
