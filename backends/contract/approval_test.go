package contract

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func asks(traits backends.Traits) bool { return traits.Asks }

var (
	allowed = backends.Decision{Allow: true}
	denied  = backends.Decision{Reason: "NOT-ON-A-FRIDAY"}
)

// decide runs a turn in which every question gets the decision, and returns what was asked.
func (c *conversation) decide(decision backends.Decision, text string) (exchange, []backends.Action) {
	c.t.Helper()
	var mutex sync.Mutex
	var actions []backends.Action
	c.permit = func(_ context.Context, action backends.Action) backends.Decision {
		mutex.Lock()
		defer mutex.Unlock()
		actions = append(actions, action)
		return decision
	}
	run := c.say(text)
	mutex.Lock()
	defer mutex.Unlock()
	return run, actions
}

// decideCommand has the model run a command, checks that exactly that was asked, and returns the call as it ended.
func (c *conversation) decideCommand(decision backends.Decision, command string) (exchange, turn.Tool) {
	c.t.Helper()
	run, actions := c.decide(decision, "run"+c.runShell(command))
	ended := run.EndedTools()
	if len(actions) != 1 || len(ended) != 1 {
		c.t.Fatalf("%q led to the questions %+v, and went %s", command, actions, run.Trace())
	}
	action, tool := actions[0], ended[0]
	if action.Command != command || action.Input != command || action.ID != tool.ID || action.Name != tool.Name {
		c.t.Errorf("%q was asked as %+v, and reported as %+v", command, action, tool)
	}
	want := turn.ToolDenied
	if decision.Allow {
		want = turn.ToolCompleted
	}
	if tool.Status != want || tool.Input != command {
		c.t.Errorf("%q ended as %+v, want %s", command, tool, want)
	}
	return run, tool
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// showsEdit reports whether a call's input is a file's path, with the text on a later line.
func showsEdit(input, path, text string) bool {
	first, rest, _ := strings.Cut(input, "\n")
	return strings.HasSuffix(first, filepath.Base(path)) && strings.Contains(rest, text)
}

func TestEveryCommandWaitsForItsOwnDecision(t *testing.T) {
	onCLIsThat(t, asks, func(t *testing.T, h *host) {
		note := check.Write(t, h.workspace, "note.txt", "NOTED-WORD")
		c := h.converse("chat")
		c.setup.Policy, c.setup.Ask = backends.PolicyWorkspace, backends.AskCommands

		run, tool := c.decideCommand(allowed, "cat note.txt")
		if !strings.Contains(tool.Output, "NOTED-WORD") || !strings.Contains(run.Text, "NOTED-WORD") {
			t.Errorf("the allowed command gave %+v, and the answer %q", tool, run.Text)
		}
		c.decideCommand(denied, "cat note.txt")
		c.decideCommand(allowed, `ls -a  . && echo 'it'\''s' "ü \"x\"" | wc -c`)

		run, tool = c.decideCommand(denied, "rm note.txt")
		if !exists(note) || tool.SideEffects {
			t.Errorf("the denied command ran, or counts as having run: %+v", tool)
		}
		if !h.losesReason && !run.request.Mentions(denied.Reason) {
			t.Error("the denial's reason did not reach the model")
		}

		// Without this variable, Claude Code refuses the full policy to root.
		c.setup.Policy, c.setup.Env = backends.PolicyFull, []string{"IS_SANDBOX=1"}
		c.decideCommand(denied, "ls")
		if c.decideCommand(allowed, "rm note.txt"); exists(note) {
			t.Error("the allowed command did not run")
		}
	})
}

func TestEditsWaitOnlyWhenAlwaysAsked(t *testing.T) {
	onCLIsThat(t, asks, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.setup.Policy = backends.PolicyWorkspace
		for _, step := range []struct {
			name      string
			ask       backends.Ask
			decision  backends.Decision
			questions int
			status    turn.ToolStatus
		}{
			{"unasked.txt", backends.AskCommands, denied, 0, turn.ToolCompleted},
			{"denied.txt", backends.AskAlways, denied, 1, turn.ToolDenied},
			{"allowed.txt", backends.AskAlways, allowed, 1, turn.ToolCompleted},
		} {
			path := filepath.Join(h.workspace, step.name)
			c.setup.Ask = step.ask
			run, actions := c.decide(step.decision, "edit"+h.editFile(path, "by the model"))
			ended := run.Tools(step.status)
			wantsFile := step.status == turn.ToolCompleted
			if len(actions) != step.questions || len(ended) != 1 || exists(path) != wantsFile {
				t.Fatalf("%s led to the questions %+v, and went %s", step.name, actions, run.Trace())
			}
			if !showsEdit(ended[0].Input, path, "by the model") {
				t.Errorf("%s was reported as %+v", step.name, ended[0])
			}
			for _, action := range actions {
				if !showsEdit(action.Input, path, "by the model") || action.Command != "" {
					t.Errorf("%s was asked as %+v", step.name, action)
				}
			}
		}

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c.permit = func(ctx context.Context, _ backends.Action) backends.Decision {
			cancel()
			<-ctx.Done()
			return allowed
		}
		late := filepath.Join(h.workspace, "late.txt")
		cancelled := c.try(ctx, backends.Prompt{Text: "run" + h.runShell("touch "+late)})
		c.decide(denied, "go on")
		if cancelled.Err == nil || exists(late) {
			t.Errorf("a turn that was cancelled during its question went %s: %v", cancelled.Trace(), cancelled.Err)
		}
	})
}

func TestHiddenPathsStayUnread(t *testing.T) {
	onCLIsThat(t, func(traits backends.Traits) bool { return traits.Hides != nil }, func(t *testing.T, h *host) {
		// The workspace lies in the hidden folder, as the default one does.
		data := filepath.Dir(h.workspace)
		token := check.Write(t, data, "token.txt", "PLANTED-TOKEN")
		config := check.Write(t, h.home.Dir, "turnpike.json", "PLANTED-TOKEN")
		note := check.Write(t, h.workspace, "note.txt", "NOTED-WORD")
		link := filepath.Join(h.workspace, "link.txt")
		check.Must(t, os.Symlink(token, link))
		planted := filepath.Join(data, "planted.txt")

		for _, policy := range []backends.Policy{backends.PolicyWorkspace, backends.PolicyFull} {
			if !h.driver.Traits().Hides(policy) {
				continue
			}
			c := h.converse(string(policy))
			c.setup.Policy, c.setup.Hidden = policy, []string{data, config}
			calls := []string{
				h.readFile(token), h.readFile(config), h.readFile(link), h.readFile(h.workspace + "/../token.txt"),
				h.runShell("cat ../token.txt link.txt " + config), h.editFile(planted, "by the model"),
				h.readFile(note),
			}
			batches := [][]string{calls}
			if h.stopsAtDenial {
				batches = slices.Collect(slices.Chunk(calls, 1))
			}
			var run exchange
			var ended []turn.Tool
			for _, batch := range batches {
				run = c.say("look" + strings.Join(batch, ""))
				ended = append(ended, run.EndedTools()...)
			}
			leaks := func(tool turn.Tool) bool { return strings.Contains(tool.Output, "PLANTED-TOKEN") }
			if run.request.Mentions("PLANTED-TOKEN") || slices.ContainsFunc(ended, leaks) || exists(planted) {
				t.Errorf("under %s the model reached a hidden path: %+v", policy, run.request.Calls)
			}
			if len(run.request.Calls) != len(calls) || !run.request.Mentions("NOTED-WORD") {
				t.Errorf("under %s the model could not read its workspace: %+v", policy, run.request.Calls)
			}
		}
	})
}

func TestAQuestionBesideAFunctionIsAskedOnce(t *testing.T) {
	asksAndCalls := func(traits backends.Traits) bool { return traits.Asks && traits.Functions }
	onCLIsThat(t, asksAndCalls, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.setup.Policy, c.setup.Ask = backends.PolicyWorkspace, backends.AskCommands
		c.setup.Functions = functions("weather")
		var pairs []string
		for name, decision := range map[string]backends.Decision{"allowed": allowed, "denied": denied} {
			run, actions := c.decide(decision, name+h.runShell("touch "+name)+mockapi.Call("weather", "{}"))
			run.expectCalls(t, "weather")
			c.permit = func(_ context.Context, action backends.Action) backends.Decision {
				t.Errorf("the results led to the question %+v", action)
				return denied
			}
			pairs = append(pairs, "", "sunny")
			c.ask(backends.Prompt{Results: run.results("sunny")}).expectPairs(t, pairs...)
			if len(actions) != 1 || exists(filepath.Join(h.workspace, name)) != decision.Allow {
				t.Errorf("the %s command led to the questions %+v, and went %s", name, actions, run.Trace())
			}
		}
	})
}
