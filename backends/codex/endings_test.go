package codex

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func userSettings(rig *driverrig.Rig) string {
	return filepath.Join(rig.Home.Dir, ".codex", restrictions.SettingsFile)
}

// scriptVendor replaces the rig's API with one that gives each request the next reply: events, or the body of a 400.
func scriptVendor(t *testing.T, rig *driverrig.Rig, replies ...string) {
	var asked atomic.Int32
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		reply := replies[min(int(asked.Add(1)), len(replies))-1]
		if !strings.HasPrefix(reply, "data:") {
			w.WriteHeader(http.StatusBadRequest)
		}
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(vendor.Close)
	driverrig.Write(t, userSettings(rig),
		strings.ReplaceAll(driverrig.Read(userSettings(rig)), rig.Mock.URL, vendor.URL))
}

func event(kind, members string) string {
	return fmt.Sprintf("data: {\"type\": \"response.%s\", %s}\n\n", kind, members)
}

func message(id, text, status, moreParts string) string {
	const item = `"item": {"type": "message", "role": "assistant", "id": %q, "status": %q, "content": [%s]}`
	return event("output_item.added", fmt.Sprintf(item, id, "in_progress", "")) +
		event("output_text.delta", fmt.Sprintf(`"delta": %q`, text)) +
		event("output_item.done",
			fmt.Sprintf(item, id, status, fmt.Sprintf(`{"type": "output_text", "text": %q}%s`, text, moreParts)))
}

func said(id, text string) string { return message(id, text, "completed", "") }

var done = event("completed", `"response": {"id": "r"}`)

func TestOnlyAWholeAnswerSucceeds(t *testing.T) {
	incomplete := func(reason string) string {
		return said("a", "half") +
			event("incomplete", fmt.Sprintf(`"response": {"incomplete_details": {"reason": %q}}`, reason))
	}
	for name, c := range map[string]struct {
		reply    string
		class    turn.Class
		words    string
		rejected bool
	}{
		"output limit": {incomplete("max_output_tokens"), turn.ClassFormat, "output limit", false},
		"filter":       {incomplete("content_filter"), turn.ClassInvalid, "filtered", false},
		"refusal part": {
			message("a", "Sure", "completed", `, {"type": "refusal", "refusal": "No."}`) + done, turn.ClassInvalid,
			"refus", false,
		},
		"message cut short": {message("a", "half", "incomplete", "") + done, turn.ClassFormat, "incomplete", false},
		"policy": {
			event("failed", `"response": {"error": {"code": "invalid_prompt", "message": "Your prompt was flagged."}}`),
			turn.ClassInvalid, "flagged", false,
		},
		"bad history": {
			`{"error": {"code": "invalid_encrypted_content", "message": "Not verified."}}`, turn.ClassInvalid,
			"verified", true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig := newRig(t)
			scriptVendor(t, rig, c.reply, said("b", "a second try")+done)
			if failure := rig.Say("hi").Failure(t, c.class, c.words); failure.Rejected != c.rejected {
				t.Errorf("got %+v", failure)
			}
		})
	}
}

func TestCutStreamKeepsFinishedMessagesOnce(t *testing.T) {
	rig := newRig(t)
	scriptVendor(t, rig, said("a", "one")+said("b", "two"), said("c", "two")+said("d", "three")+done)
	if run := rig.Say("hi"); run.Text != "one\n\ntwo\n\nthree" || run.SessionFile == "" {
		t.Errorf("got %+v, %v", run.Outcome, run.Err)
	}
}

func TestFailedTurnReportsEveryCallAndSaysSo(t *testing.T) {
	const command = "echo ran >> f; touch .git/x"
	for name, c := range map[string]struct{ model, calls, trace string }{
		"no call": {"gpt-5.5", "", ""},
		"a command": {
			"gpt-5.5", mockapi.Tool("exec_command", `{"cmd": "`+command+`"}`), "[shell started!][shell failed!]",
		},
		"a script": {
			"gpt-6-luna", mockapi.Tool("exec", `await tools.exec_command({cmd: "`+command+`"}); tools.no()`),
			"[exec started!]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig := newRig(t)
			driverrig.Must(t, os.Mkdir(filepath.Join(rig.Setup.Workspace, ".git"), 0o700))
			rig.Setup.Policy, rig.Setup.Model = backends.PolicyWorkspace, c.model
			failing := mockapi.FailAfterTools(mockapi.RateLimit)
			if c.calls == "" {
				failing = mockapi.Fail(mockapi.RateLimit)
			}
			run := rig.Say("go" + c.calls + failing)
			run.Expect(t, c.trace)
			acted := false
			for _, event := range run.Events {
				acted = acted ||
					event.Tool != nil && event.Tool.SideEffects && strings.Contains(event.Tool.Input, command)
			}
			ran := driverrig.Read(filepath.Join(rig.Setup.Workspace, "f")) != ""
			if !run.Failure(t, turn.ClassRateLimit, "").AllToolsReported || acted != ran || ran != (c.calls != "") {
				t.Errorf("ran: %t, by %s, with %+v", ran, run.Trace(), run.Err)
			}
		})
	}
}

func TestOnlyALoginThatRefreshesGetsAnotherTry(t *testing.T) {
	rig := newRig(t)
	if rig.Say("hi"+mockapi.Fail(mockapi.Auth)).Failure(t, turn.ClassAuth, "").TryAgain {
		t.Error("a refused key is tried again")
	}
	expireLogin(t, rig)
	if !rig.Say("hi"+mockapi.Fail(mockapi.Auth)).Failure(t, turn.ClassAuth, "").TryAgain {
		t.Error("a refused token is not tried again")
	}
}

func TestAnswerOutlivesItsSessionFile(t *testing.T) {
	rig := newRig(t)
	driverrig.Must(t, os.Remove(rig.Say("first").SessionFile))
	if run := rig.Say("second"); run.Err != nil || run.SessionFile != "" {
		t.Errorf("got %+v, %v", run.Outcome, run.Err)
	}
}
