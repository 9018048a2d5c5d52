package backends_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

func TestStreamedAndStoredTextAreAllThatWasSaid(t *testing.T) {
	t.Parallel()
	rewriter := transforming(t, "ab+", "X")
	rapid.Check(t, func(t *rapid.T) {
		var printer turn.Printer
		var screen string
		stream := backends.NewStream(backends.StreamOptions{NewFilter: rewriter.NewFilter,
			Emit: func(event turn.Event) {
				text, voided := printer.Print(event)
				if voided {
					screen = ""
				}
				screen += text
			}})
		defer stream.Close()

		messages := []string{""}
		words := rapid.StringMatching(`[abé \n]{0,4}`)
		t.Repeat(map[string]func(*rapid.T){
			"delta": func(t *rapid.T) {
				text := words.Draw(t, "text")
				cut := rapid.IntRange(0, len(text)).Draw(t, "cut")
				stream.Delta(text[:cut])
				stream.Delta(text[cut:])
				messages[len(messages)-1] += text
			},
			"revise": func(t *rapid.T) {
				messages[len(messages)-1] = words.Draw(t, "text")
				stream.Revise(messages[len(messages)-1])
			},
			"message": func(*rapid.T) { stream.Message(); messages = append(messages, "") },
			"discard": func(*rapid.T) { stream.Discard(); messages[len(messages)-1] = "" },
			"tool":    func(*rapid.T) { stream.Tool(turn.Tool{Name: "Read", Status: turn.ToolCompleted}) },
		})
		messages = slices.DeleteFunc(messages, func(message string) bool { return message == "" })
		last := strings.Join(messages[max(len(messages)-1, 0):], "")
		repeats := []string{"", last, strings.TrimSpace(last), strings.Join(messages, ""), strings.Join(messages, "\n")}

		stored, lastAt := stream.Finish(rapid.SampledFrom(repeats).Draw(t, "closing record"))
		for index, message := range messages {
			messages[index] = rewriter.Output(message)
		}
		want := strings.Join(messages, "\n\n")
		if stored != want || screen != want || stored[lastAt:] != rewriter.Output(last) {
			t.Fatalf("stored %q with the last message at %d, and streamed %q, want %q", stored, lastAt, screen, want)
		}
	})
}

func TestClosingRecordAddsOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ said, closing, want string }{
		{"", "Paris", "Paris"},
		{"Looking.|It is", "It is Paris.", "Looking.\n\nIt is Paris."},
		{"Looking.|It is", "Looking. It is Paris.", "Looking.\n\nIt is Paris."},
		{"Looking.|", "It is Paris.", "Looking.\n\nIt is Paris."},
		{"Looking.|", "Looking.\nIt is Paris.", "Looking.\n\nIt is Paris."},
		{"Looking.", "It is Paris.", "Looking.\n\nIt is Paris."},
		{"First half, second half.", "second half.", "First half, second half."},
	} {
		_, stream := watchedStream(t, backends.StreamOptions{})
		for message := range strings.SplitSeq(c.said, "|") {
			stream.Message()
			stream.Delta(message)
		}
		got, _ := stream.Finish(c.closing)
		if got != c.want {
			t.Errorf("%q and then %q gave %q, want %q", c.said, c.closing, got, c.want)
		}
	}
}
