package claimer

import (
	"slices"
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
		events := &emitter{publisher: &publisher{}, log: log, cursor: turn.Cursor{Fence: 7}}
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
		events := &emitter{publisher: &publisher{}, log: &eventLog{}}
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

// heldLog hands each event to the test, and so holds the publisher until the test takes it.
type heldLog struct {
	lanes.Log
	ids chan turn.ID
}

func (l heldLog) Publish(id turn.ID, _ turn.Event) { l.ids <- id }

func TestALongAnswerHoldsUpNoOtherTurnsEvents(t *testing.T) {
	t.Parallel()
	const pieces = 20
	shared, log := &publisher{}, heldLog{ids: make(chan turn.ID)}
	long, short := &emitter{publisher: shared, log: log, id: "long"}, &emitter{publisher: shared, log: log, id: "short"}
	long.emit(turn.Event{Type: turn.EventDelta, Text: strings.Repeat("a", pieces*maxEventText)})
	short.emit(turn.Event{Type: turn.EventDelta, Text: "b"})
	var order []turn.ID
	for range pieces + 1 {
		order = append(order, <-log.ids)
	}
	long.flush()
	short.flush()
	if at := slices.Index(order, "short"); at < 0 || at > 1 {
		t.Errorf("the events went out in the order %v", order)
	}
}
