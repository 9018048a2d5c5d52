package claimer

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

type eventLog struct {
	lanes.Log
	events []turn.Event
}

func (l *eventLog) Publish(_ turn.ID, event turn.Event) { l.events = append(l.events, event) }

func TestEventsAreNumberedAndKeepTheirTextWhole(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		log := &eventLog{}
		events := &emitter{log: log, cursor: turn.Cursor{Fence: 7}}
		var sent, got strings.Builder
		for range rapid.IntRange(0, 8).Draw(t, "deltas") {
			character := rapid.SampledFrom([]string{"a", "é", "語", "🙂"}).Draw(t, "character")
			text := strings.Repeat(character, rapid.SampledFrom([]int{1, 3, 30_001}).Draw(t, "times"))
			sent.WriteString(text)
			events.emit(turn.Event{Type: turn.EventDelta, Text: text})
		}
		events.flush()
		for index, event := range log.events {
			got.WriteString(event.Text)
			want := turn.Cursor{Fence: 7, Index: uint64(index)}
			if event.Cursor != want || len(event.Text) > maxEventText || !utf8.ValidString(event.Text) {
				t.Fatalf("event %d is at %v, with %d bytes", index, event.Cursor, len(event.Text))
			}
		}
		if got.String() != sent.String() {
			t.Fatal("the text changed")
		}
	})
}

func TestOnlyAToolThatWasNotDeniedCountsAsASideEffect(t *testing.T) {
	t.Parallel()
	for last, want := range map[turn.ToolStatus]bool{
		turn.ToolStarted: true, turn.ToolFailed: true, turn.ToolCompleted: true, turn.ToolDenied: false,
	} {
		events := &emitter{log: &eventLog{}}
		for _, tool := range []turn.Tool{
			{ID: "0", Name: "Read", Status: turn.ToolCompleted},
			{ID: "1", Name: "Bash", Status: turn.ToolStarted, SideEffects: true},
			{ID: "1", Name: "Bash", Status: last, SideEffects: true},
		} {
			events.emit(turn.Event{Type: turn.EventTool, Tool: &tool})
		}
		events.flush()
		tools, acted := events.toolUse()
		if acted != want || len(tools) != 2 || tools[1].Status != last {
			t.Errorf("after %s: acted %v, tools %v", last, acted, tools)
		}
	}
}
