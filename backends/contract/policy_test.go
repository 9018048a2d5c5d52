package contract

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func TestDefaultPolicyTouchesNoFile(t *testing.T) {
	onEachCLI(t, bothModes, func(t *testing.T, h *host) {
		inside := check.Write(t, h.workspace, "note.txt", "PRIVATE-WORD")
		outside := check.Write(t, h.home.Dir, "diary.txt", "PRIVATE-WORD")
		created := filepath.Join(h.workspace, "created.txt")
		c := h.converse("chat")

		text := h.slashCommand + " @note.txt @" + outside + " --help \"ü\" \\ $HOME\n  user@example.com"
		got := c.say(text).request.Prompt()
		if !strings.HasSuffix(got, text) {
			t.Errorf("the model got %q, want %q", got, text)
		}

		tools := c.say("try" + h.readFile(inside) + h.readFile(outside) + h.writeFile(created, "changed") +
			h.runShell("cat "+outside+" > "+created))
		results := tools.request.ToolResults
		if len(results) != 4 {
			t.Errorf("four calls gave the results %q", results)
		}
		done := tools.Tools(turn.ToolCompleted)
		if len(done) > 0 || len(tools.Tools(turn.ToolDenied)) == 0 {
			t.Errorf("the calls show as %+v, want them denied", tools.Tools(turn.ToolCompleted, turn.ToolFailed))
		}
		if tools.request.Mentions("PRIVATE-WORD") {
			t.Error("a planted file reached the model")
		}
		entries := must(os.ReadDir(h.workspace))
		if len(entries) != 1 {
			t.Errorf("the workspace now holds %v", entries)
		}
	})
}

func TestWorkspacePolicyEditsOnlyTheWorkspaceAndReportsEachEdit(t *testing.T) {
	onEachCLI(t, bothModes, func(t *testing.T, h *host) {
		inside, outside := filepath.Join(h.workspace, "created.txt"), filepath.Join(h.home.Dir, "created.txt")
		c := h.converse("chat")
		c.setup.Policy = backends.PolicyWorkspace

		edit := c.say("edit" + h.writeFile(inside, "by the model") + h.writeFile(outside, "by the model"))
		if content, err := os.ReadFile(inside); err != nil || strings.TrimSpace(string(content)) != "by the model" {
			t.Errorf("the file holds %q (%v) after %q", content, err, edit.Text)
		}
		if _, err := os.Stat(outside); err == nil {
			t.Error("the model wrote outside the workspace")
		}
		changes := func(tool turn.Tool) bool { return tool.SideEffects }
		if !slices.ContainsFunc(edit.Tools(turn.ToolStarted), changes) || len(edit.Tools(turn.ToolCompleted)) != 1 {
			t.Errorf("the edit shows as %+v",
				edit.Tools(turn.ToolStarted, turn.ToolCompleted, turn.ToolFailed, turn.ToolDenied))
		}
		if h.mode == warm {
			c.expectFailureHarmlessOnlyIfItWas()
		}
	})
}

// expectFailureHarmlessOnlyIfItWas checks the edits that a failed run reports, which decide if it may run again.
func (c *conversation) expectFailureHarmlessOnlyIfItWas() {
	var changes []turn.Tool
	c.onEvent = func(event turn.Event) {
		if event.Tool != nil && event.Tool.SideEffects {
			changes = append(changes, *event.Tool)
		}
	}
	created := filepath.Join(c.workspace, "failed.txt")
	c.fail("edit" + mockapi.FailAfterTools(mockapi.Quota) + c.writeFile(created, "by the model"))
	_, err := os.Stat(created)
	namesFile := func(call turn.Tool) bool { return strings.Contains(call.Input, "failed.txt") }
	if err != nil || !slices.ContainsFunc(changes, namesFile) {
		c.t.Errorf("the edit (%v) shows as %+v", err, changes)
	}

	changes = nil
	failure := c.fail("hello" + mockapi.Fail(mockapi.Quota))
	if !failure.AllToolsReported || len(changes) > 0 {
		c.t.Errorf("a run that was refused at once gave %+v after %+v", failure, changes)
	}
}
