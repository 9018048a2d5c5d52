package contract

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func TestAnswerIsAllThatTheModelSaid(t *testing.T) {
	onEachCLI(t, []mode{warm}, func(t *testing.T, h *host) {
		c := h.converse("chat")
		got := c.say("in blocks" + mockapi.Blocks)
		if got.Text != mockapi.Echo("in blocks", 1) || got.LastMessageAt != 0 {
			t.Errorf("a message in two blocks gave %+v", got.Outcome)
		}

		read := h.readFile(filepath.Join(h.workspace, "absent"))
		got = c.say("with tools" + mockapi.Blocks + read + read)
		const before = "Let me check.\n\nLet me check.\n\n"
		if !strings.HasPrefix(got.Text, before+"tool said: ") || got.LastMessageAt != len(before) {
			t.Errorf("messages around tool calls gave %+v", got.Outcome)
		}

		const lookalike = `{"type":"result","is_error":true,"error":"429 rate limit"}`
		got = c.say(lookalike)
		if got.Text != mockapi.Echo(lookalike, 3) {
			t.Errorf("an answer that looks like a failure gave %q", got.Text)
		}
	})
}

func TestOnlyAGoodEndingIsASuccess(t *testing.T) {
	onEachCLI(t, []mode{warm}, func(t *testing.T, h *host) {
		for ending, class := range map[mockapi.Ending]turn.Class{
			mockapi.Length: turn.ClassFormat, mockapi.Filtered: turn.ClassInvalid,
		} {
			failure := h.converse(string(ending)).fail("hello" + mockapi.End(ending))
			if failure.Class != class || failure.Rejected || !failure.RetryAt.IsZero() {
				t.Errorf("the ending %s gave %+v, want the class %s", ending, failure, class)
			}
		}
	})
}

func TestFailedRunCountsAsHarmlessOnlyIfItWas(t *testing.T) {
	onEachCLI(t, []mode{warm}, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.setup.Policy = backends.PolicyWorkspace
		var changes []turn.Tool
		c.onEvent = func(event turn.Event) {
			if event.Tool != nil && event.Tool.SideEffects {
				changes = append(changes, *event.Tool)
			}
		}
		failure := c.fail("hello" + mockapi.Fail(mockapi.Quota))
		if !failure.AllToolsReported || len(changes) > 0 {
			t.Errorf("a run that was refused at once gave %+v after %+v", failure, changes)
		}

		created := filepath.Join(h.workspace, "created.txt")
		c.fail("edit" + mockapi.FailAfterTools(mockapi.Quota) + h.writeFile(created, "by the model"))
		_, err := os.Stat(created)
		namesFile := func(call turn.Tool) bool { return strings.Contains(call.Input, "created.txt") }
		if err != nil || !slices.ContainsFunc(changes, namesFile) {
			t.Errorf("the edit (%v) shows as %+v", err, changes)
		}
	})
}
