package backends

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

// errCut ends the context of a run whose answer has reached a stop text or its token limit.
var errCut = errors.New("the answer has reached the end that its caller set")

// CharsPerToken is how many ASCII characters count as one token. Any other character counts as a whole one. A CLI tells
// its usage only afterwards, and each vendor has its own tokenizer.
const CharsPerToken = 4

// Cut says where a Stream has ended an answer before the model did.
type Cut struct {
	// Reason is turn.StopSequence, with the stop text that was reached, or turn.StopLength. It is empty for no cut.
	Reason turn.StopReason
	Text   string
	// Tokens is an estimate of the answer's length.
	Tokens int64
}

// cutoff ends an answer before the first stop text, or at a number of tokens. The result is the same however the answer
// is divided into deltas.
type cutoff struct {
	stop      []string
	maxTokens int
	// held is the end of the open message, which may turn out to be the start of a stop text.
	held string
	// spent is the answer's length in ASCII characters, and spentBefore that of the messages before the open one.
	spent, spentBefore int
	cut                Cut
}

// write takes more of the open message, and returns the part that belongs to the answer whatever follows.
func (c *cutoff) write(text string, last bool) string {
	if c.cut.Reason != "" {
		return ""
	}
	text, c.held = c.held+text, ""
	if before, stop, found := cutAtFirst(text, c.stop); found {
		text, c.cut = before, Cut{Reason: turn.StopSequence, Text: stop}
	} else if !last {
		held := len(text) - overlap(text, c.stop)
		text, c.held = text[:held], text[held:]
	}
	text = c.spend(text)
	c.cut.Tokens = int64(c.spent+CharsPerToken-1) / CharsPerToken
	if last {
		c.spentBefore = c.spent
	}
	return text
}

func (c *cutoff) discardMessage() { c.held, c.spent = "", c.spentBefore }

// spend returns as much of text as the token limit still allows.
func (c *cutoff) spend(text string) string {
	if c.maxTokens == 0 {
		c.spent += len(text)
		return text
	}
	for offset, char := range text {
		cost := 1
		if char >= utf8.RuneSelf {
			cost = CharsPerToken
		}
		if (c.spent+cost-1)/CharsPerToken >= c.maxTokens {
			c.cut = Cut{Reason: turn.StopLength}
			return text[:offset]
		}
		c.spent += cost
	}
	return text
}

// cutAtFirst finds the stop text that a model would complete first. Of those that end together, it takes the longest.
func cutAtFirst(text string, stops []string) (before, first string, found bool) {
	for _, stop := range stops {
		start := strings.Index(text, stop)
		end, bestEnd := start+len(stop), len(before)+len(first)
		if start >= 0 && (!found || end < bestEnd || end == bestEnd && start < len(before)) {
			before, first, found = text[:start], stop, true
		}
	}
	return before, first, found
}

// overlap returns the length of the longest end of text with which a stop text starts.
func overlap(text string, stops []string) (longest int) {
	for _, stop := range stops {
		for length := min(len(stop)-1, len(text)); length > longest; length-- {
			if strings.HasSuffix(text, stop[:length]) {
				longest = length
			}
		}
	}
	return longest
}

// Cut reports whether the Stream has ended the answer, at StreamOptions.Stop or MaxTokens. The run's context has then
// ended, and whatever the driver returns, the text so far is the answer.
func (s *Stream) Cut() Cut {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cutoff.cut
}

// sendDelta sends more of the open message, as far as the cutoff lets it through.
func (s *Stream) sendDelta(text string, last bool) {
	s.sendText(turn.EventDelta, s.cutoff.write(s.filter.Write(validUTF8(text), last), last))
	if s.isCut() {
		s.abort(errCut)
	}
}

func (s *Stream) isCut() bool { return s.cutoff.cut.Reason != "" }
