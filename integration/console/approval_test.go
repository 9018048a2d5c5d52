package console

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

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

func aClickAllowsOnlyTheCallThatWasRead(t *testing.T, w *world) {
	w.addAskingAgent()
	w.start("atlas")
	read := w.api.Submit(askToRun("deploy", "make test"))
	next := w.api.Submit(askToRun("deploy", "make wipe"))
	page := w.open("#/approvals")
	page.shows("#approvals", "make test")
	at := page.pointAt(".allow")

	// The first call is withdrawn, and the second takes its place. With a finger, nothing holds the rows until then.
	page.pointAway()
	aimed := time.Now()
	check.Value(w.api.Client.Cancel(check.Context(t), read.ID))
	page.shows("#approvals", "make wipe")
	page.clickAt(at, aimed)
	page.told("nothing was done")
	check.Equal(t, len(w.api.Get(next.ID).PendingApprovals()), 1)
	page.clickAt(at, time.Now().Add(2*time.Second))
	check.Equal(t, w.api.Succeeds(next.ID).Approvals[0].State, turn.ApprovalAllowed)

	page.pointAway()
	w.api.Submit(askToRun("disguise", "cat א > ב \\\r\nls\u00a0\u3164\ufe00"+strings.Repeat("\n", 20)+"ls"))
	page.shows(".approval pre", `\\u{d}`+"\n"+`ls\u{a0}\u{3164}\u{fe00}`)
	page.shows(".approval .length", "22 lines")
	page.holds(`((text) => {
		const left = (letter) => {
			const range = new Range();
			range.setStart(text, text.data.indexOf(letter));
			range.setEnd(text, text.data.indexOf(letter) + 1);
			return range.getBoundingClientRect().left;
		};
		return left("א") < left("ב");
	})(document.querySelector(".approval pre").firstChild)`)
}
