package claimer

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/fifo"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// maxEventText leaves room for JSON's escapes within NATS's message size.
	maxEventText = 64 << 10
	maxToolName  = 120
	// envelopeBytes is roughly what an event costs besides its text.
	envelopeBytes = 256
)

// emitter numbers and publishes one attempt's events without making the CLI wait. Text that piles up before it
// is published goes out as one event.
type emitter struct {
	publisher *publisher
	log       lanes.Log
	id        turn.ID
	cursor    turn.Cursor

	mutex   sync.Mutex
	pending []turn.Event
	// publishing is true, and published counts one, from when an event is pending until all have been published.
	publishing bool
	published  sync.WaitGroup
	tools      []turn.Tool
	// acted says that a tool call with side effects has run.
	acted bool
	// undenied holds the calls with side effects that have started, and have not been denied.
	undenied map[string]struct{}
}

func (e *emitter) emit(event turn.Event) {
	if e.enqueue(event) {
		e.publisher.add(e)
	}
}

// enqueue adds a pending event, and reports whether the caller must see to it that publishSome is called.
func (e *emitter) enqueue(event turn.Event) (first bool) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if event.Tool != nil {
		tool := *event.Tool
		tool.Name, tool.ID = clip.Text(tool.Name, maxToolName), clip.Text(tool.ID, maxToolName)
		event.Tool = &tool
		e.noteTool(tool)
	}
	e.pending = append(e.pending, event)
	if e.publishing {
		return false
	}
	e.publishing = true
	e.published.Add(1)
	return true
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

// publishSome publishes pending events, up to about the size of one full message. It reports whether it must be called
// again.
func (e *emitter) publishSome() (again bool) {
	for room := maxEventText; room > 0; {
		event, found := e.next()
		if !found {
			e.published.Done()
			return false
		}
		event.Cursor = e.cursor
		e.log.Publish(e.id, event)
		e.cursor.Index++
		room -= envelopeBytes + event.TextBytes()
	}
	return true
}

// next takes as much of the pending events as makes one message. If there are none, the next emit calls the publisher.
func (e *emitter) next() (event turn.Event, found bool) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if len(e.pending) == 0 {
		e.publishing = false
		return event, false
	}
	event = e.pending[0]
	if len(event.Text) > maxEventText {
		event.Text, e.pending[0].Text = cutText(event.Text)
		return event, true
	}
	joined := 1
	if event.Type == turn.EventDelta || event.Type == turn.EventThinking {
		event.Text, joined = joinText(e.pending)
	}
	e.pending = fifo.Drop(e.pending, joined)
	return event, true
}

// cutText cuts a text that is too long for one message, between two characters.
func cutText(text string) (first, rest string) {
	cut := maxEventText
	for cut > maxEventText-utf8.UTFMax && !utf8.RuneStart(text[cut]) {
		cut--
	}
	return text[:cut], text[cut:]
}

// joinText joins the texts of the leading events of one type, as many as fit into a message, and counts those events.
func joinText(events []turn.Event) (text string, joined int) {
	texts, size := make([]string, 0, 1), 0
	for _, event := range events {
		size += len(event.Text)
		if event.Type != events[0].Type || size > maxEventText {
			break
		}
		texts = append(texts, event.Text)
	}
	return strings.Join(texts, ""), len(texts)
}

// flush returns when everything emitted has been published.
func (e *emitter) flush() { e.published.Wait() }

// publish is like emit, but saves the wait for the publisher if no other event is pending.
func (e *emitter) publish(event turn.Event) {
	for again := e.enqueue(event); again; {
		again = e.publishSome()
	}
}
