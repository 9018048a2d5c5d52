package contract

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

// A failure ends its process, so the endings are tried last, on the processes that the other checks have started.
func TestAnswersAreWholePrivateAndFailOnABadEnding(t *testing.T) {
	onEachCLI(t, []mode{warm}, func(_ *testing.T, h *host) {
		first, second := h.converse("first"), h.converse("second")
		first.expectStrangerTo(second)
		first.expectWholeAnswers()
		first.expectBadEnding(mockapi.Length, turn.ClassFormat)
		second.expectBadEnding(mockapi.Filtered, turn.ClassInvalid)
	})
}

// expectStrangerTo begins both conversations, and checks that neither sees the other.
func (c *conversation) expectStrangerTo(other *conversation) {
	c.setup.System = "You serve only-first."
	c.say("from-first")
	request := other.say("from-second").request
	if request.Mentions("from-first") || request.Mentions("only-first") {
		c.t.Error("one conversation saw another")
	}
	c.say("again").expectHistory(c.t, "from-first", "again")
}

func (c *conversation) expectWholeAnswers() {
	earlier := int(c.session.Revision)
	got := c.say("in blocks" + mockapi.Blocks)
	if got.Text != mockapi.Echo("in blocks", earlier+1) || got.LastMessageAt != 0 {
		c.t.Errorf("a message in two blocks gave %+v", got.Outcome)
	}

	read := c.readFile(filepath.Join(c.workspace, "absent"))
	got = c.say("with tools" + mockapi.Blocks + read + read)
	const before = "Let me check.\n\nLet me check.\n\n"
	if !strings.HasPrefix(got.Text, before+"tool said: ") || got.LastMessageAt != len(before) {
		c.t.Errorf("messages around tool calls gave %+v", got.Outcome)
	}

	const lookalike = `{"type":"result","is_error":true,"error":"429 rate limit"}`
	got = c.say(lookalike)
	if got.Text != mockapi.Echo(lookalike, earlier+3) {
		c.t.Errorf("an answer that looks like a failure gave %q", got.Text)
	}
}

func (c *conversation) expectBadEnding(ending mockapi.Ending, class turn.Class) {
	failure := c.fail("hello" + mockapi.End(ending))
	if failure.Class != class || failure.Rejected || !failure.RetryAt.IsZero() {
		c.t.Errorf("the ending %s gave %+v, want the class %s", ending, failure, class)
	}
}
