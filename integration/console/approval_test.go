package console

import (
	"context"
	"fmt"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// addAskingAgent adds the agent "ops", and the backend "shell-cli", which asks whether it may run its message.
func (w *world) addAskingAgent() {
	asks := object{"exec": object{"security": "allowlist", "ask": "on-miss"}}
	w.Config.Set("agents.list", []object{{"id": "main"}, {"id": "ops", "tools": asks}})
	w.script("shell-cli", backends.Traits{Asks: true, TakesHistory: true},
		func(ctx context.Context, run testfleet.Run) (backends.Result, error) {
			command := run.Prompt.Text
			decision := run.Stream.Permit(ctx, backends.Action{ID: "1", Name: "Bash", Input: command, Command: command})
			return backends.Result{Text: fmt.Sprint("allowed: ", decision.Allow, " ", decision.Reason)}, ctx.Err()
		})
}

func askToRun(conversation, command string) turn.Request {
	return turn.Request{
		Model: "shell-cli/m", Agent: "ops", Conversation: conversation, Message: command, Approvals: true,
	}
}

func anApprovalIsAllowedOrDenied(t *testing.T, w *world) {
	w.addAskingAgent()
	w.start("atlas")
	asked := w.api.Submit(askToRun("deploy", "rm -r build \u202e# harmless"))
	page := w.open("#/turns")
	page.shows("header .count", "1")
	page.shows("#turns", "needs approval")
	page.click(`header [href="#/approvals"]`)
	page.shows("#approvals", `rm -r build \u{202e}# harmless`)
	page.write(".decision input", "not today")
	page.click(".deny")
	page.shows(".empty", "No tool call waits")
	page.counts("header .count", 0)
	denied := w.api.Succeeds(asked.ID).Approvals[0]
	check.Equal(t, []string{string(denied.State), denied.By, denied.Reason}, []string{"denied", "default", "not today"})

	// A message from the console may ask too, and is answered in its chat.
	page.visit("#/conversation?turn=" + string(asked.ID))
	page.shows(".decided", "not today")
	page.write("textarea", "make release\r")
	page.shows(".approval", "make release")
	page.click(".allow")
	page.shows(".answer", "allowed: true")
	page.shows(".decided", "allowed")
}
