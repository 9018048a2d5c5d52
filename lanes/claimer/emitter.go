package claimer

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// maxEventText leaves room for JSON's escapes within NATS's message size.
	maxEventText = 64 << 10
	maxToolName  = 120
)

// emitter numbers and publishes one attempt's events without making the CLI wait. Text that piles up while it
// publishes goes out as one event.
type emitter struct {
	log    lanes.Log
	id     turn.ID
	cursor turn.Cursor

	mutex      sync.Mutex
	pending    []turn.Event
	publishing bool
	group      sync.WaitGroup
	tools      []turn.Tool
	// acted says that a tool call with side effects has run.
	acted bool
	// undenied holds the calls with side effects that have started, and have not been denied.
	undenied map[string]struct{}
}

func (e *emitter) emit(event turn.Event) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if event.Tool != nil {
		tool := *event.Tool
		tool.Name, tool.ID = clip.Text(tool.Name, maxToolName), clip.Text(tool.ID, maxToolName)
		event.Tool = &tool
		e.noteTool(tool)
	}
	e.pending = append(e.pending, event)
	if !e.publishing {
		e.publishing = true
		e.group.Go(e.drain)
	}
}

func (e *emitter) noteTool(tool turn.Tool) {
	call := tool.ID + " " + tool.Name
	switch {
	case tool.Status == turn.ToolDenied:
		delete(e.undenied, call)
	case tool.SideEffects && tool.Status == turn.ToolStarted:
		if e.undenied == nil {
			e.undenied = map[string]struct{}{}
		}
		e.undenied[call] = struct{}{}
	case tool.SideEffects:
		e.acted = true
	}
	e.tools = turn.RecordTool(e.tools, tool)
}

// toolUse returns the calls to record, and whether any may have changed something. The run must have ended.
func (e *emitter) toolUse() ([]turn.Tool, bool) { return e.tools, e.acted || len(e.undenied) > 0 }

// drain publishes the pending events until there are none.
func (e *emitter) drain() {
	for {
		e.mutex.Lock()
		events := e.pending
		e.pending = nil
		e.publishing = len(events) > 0
		e.mutex.Unlock()
		if len(events) == 0 {
			return
		}
		for len(events) > 0 {
			event, rest := joinText(events)
			e.publish(event)
			events = rest
		}
	}
}

// joinText merges the leading run of deltas, or of thinking, into one event.
func joinText(events []turn.Event) (turn.Event, []turn.Event) {
	first := events[0]
	if first.Type != turn.EventDelta && first.Type != turn.EventThinking {
		return first, events[1:]
	}
	var text strings.Builder
	for ; len(events) > 0 && events[0].Type == first.Type && text.Len() < maxEventText; events = events[1:] {
		text.WriteString(events[0].Text)
	}
	first.Text = text.String()
	return first, events
}

// publish sends an event, in several pieces if its text is too long for one message.
func (e *emitter) publish(event turn.Event) {
	for text := event.Text; ; {
		cut := min(len(text), maxEventText)
		for cut < len(text) && cut > maxEventText-utf8.UTFMax && !utf8.RuneStart(text[cut]) {
			cut--
		}
		event.Text, text = text[:cut], text[cut:]
		event.Cursor = e.cursor
		e.log.Publish(e.id, event)
		e.cursor.Index++
		if text == "" {
			return
		}
	}
}

// flush returns when everything emitted has been published.
func (e *emitter) flush() { e.group.Wait() }
