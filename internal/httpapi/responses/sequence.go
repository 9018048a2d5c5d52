package responses

import (
	"strings"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
)

const (
	// fromStart lies before the first event.
	fromStart = -1
	// attemptSpan is how far apart the numbers of two attempts start. Only a turn's latest attempt has stored events,
	// so its numbers must not depend on how many the earlier ones had.
	attemptSpan = 1_000_000
	// maxNumber is above any event's number, and fits the 32 bits that some SDKs keep one in.
	maxNumber = 1 << 30
)

// event is any event of a stream.
type event struct {
	Type         string     `json:"type"`
	Number       int        `json:"sequence_number"`
	Response     *response  `json:"response,omitempty"`
	OutputIndex  *int       `json:"output_index,omitempty"`
	ItemID       string     `json:"item_id,omitempty"`
	ContentIndex *int       `json:"content_index,omitempty"`
	SummaryIndex *int       `json:"summary_index,omitempty"`
	Item         *item      `json:"item,omitempty"`
	Part         *part      `json:"part,omitempty"`
	Delta        *string    `json:"delta,omitempty"`
	Text         *string    `json:"text,omitempty"`
	Logprobs     []struct{} `json:"logprobs,omitzero"`
	Name         string     `json:"name,omitempty"`
	Arguments    *string    `json:"arguments,omitempty"`
	// An error is given twice. OpenAI documents Code and Message, but its SDKs throw only at Error.
	Code    string          `json:"code,omitempty"`
	Message string          `json:"message,omitempty"`
	Error   *httpio.Problem `json:"error,omitempty"`
}

// sequence numbers a response's events, and sends those that the caller lacks. The numbers follow from the turn's
// stored events alone, so every stream of a response has the same ones, on any dispatcher.
type sequence struct {
	stream *httpio.EventStream
	// next is the number of the next event, and after that of the last one which the caller has.
	next, after int
	// skipsDeltas says that the caller has events which can no longer be made again, so what it lacks is unknown. It
	// gets the whole text when the item ends.
	skipsDeltas bool
	// err is that of the first write that failed.
	err error
}

func (s *sequence) queue(next event) {
	next.Number = s.next
	s.next++
	if next.Number > s.after && (!s.skipsDeltas || !strings.HasSuffix(next.Type, "text.delta")) {
		s.write(next)
	}
}

// queueAside queues an event that other streams of the response lack. It repeats the latest number.
func (s *sequence) queueAside(next event) {
	next.Number = max(s.next-1, s.after)
	s.write(next)
}

func (s *sequence) write(next event) {
	if s.err == nil {
		s.stream.Field("event", next.Type)
		s.stream.Data(next)
	}
}

func (s *sequence) flush() error {
	if s.err == nil {
		s.err = s.stream.Flush()
	}
	return s.err
}

// startAttempt moves on to the numbers of an attempt that has this many before it.
func (s *sequence) startAttempt(earlier int) {
	first := earlier * attemptSpan
	s.skipsDeltas = s.skipsDeltas || s.next <= s.after && s.after < first
	s.next = max(s.next, first)
}

// skipLost moves past the caller's last event, since those up to it are no longer all stored.
func (s *sequence) skipLost() {
	if s.next <= s.after {
		s.next, s.skipsDeltas = s.after+1, true
	}
}
