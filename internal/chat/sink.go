package chat

import (
	"fmt"

	"github.com/turnpike/turnpike/turn"
)

// Sink learns which turn answers a request.
type Sink interface {
	// OmittedImages reports how many of the chat's earlier images the model will not see, if there are any.
	OmittedImages(count int)
	// Started is called once the turn is stored. It is called again if another turn takes this one's place, which
	// happens only before any text.
	Started(started turn.Turn)
}

// StreamSink is a Sink that also takes the answer as it is written. An error from it means that the caller has gone.
// The answer's calls are not streamed: they are on the finished turn.
type StreamSink interface {
	Sink
	// Attempt gives the turn as it stands when an attempt starts. The following text comes from its Model.
	Attempt(running turn.Turn)
	// Text adds to the answer. If the turn succeeds, the parts add up to exactly its text.
	Text(text string) error
	// Reasoning adds to the model's reasoning, which includes what its own tools did.
	Reasoning(text string) error
	// EventsLost says that the turn's remaining events are no longer stored, so the rest of its text comes at once.
	EventsLost()
	// KeepAlive is called at intervals, so that the sink can keep an idle connection open.
	KeepAlive() error
}

// ThoughtSink is a Sink for a reply that is not streamed, and yet shows the model's thinking.
type ThoughtSink interface {
	Sink
	// Thought gives the start of the last attempt's thinking, once the turn has ended.
	Thought(text string)
}

// VoidedError says that a turn started its answer again after a StreamSink had been given some of it. The turn goes on.
type VoidedError struct{ Turn turn.ID }

func (e *VoidedError) Error() string {
	return fmt.Sprintf("the text so far is void, because turn %s started its answer again", e.Turn)
}
