package scenarios

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// askingFleet has the backend "shell", which wants to run each line of a message as a command, all at once. Its answer
// has a line for each: "ran", or the reason for its denial.
type askingFleet struct {
	*testfleet.Harness
	// ran counts the commands that were let run.
	ran atomic.Int32
}

func newAskingFleet(t *testing.T) *askingFleet {
	t.Helper()
	f := &askingFleet{}
	traits := backends.Traits{
		Confined: true, Asks: true, ConfinesCommands: true, Hides: func(backends.Policy) bool { return true },
	}
	shell := testfleet.Scripted("shell", traits, f.runCommands)
	shell.Defaults.SideEffects = nil
	f.Harness = testfleet.New(t, testfleet.Options{HTTP: true, Backends: []backends.Backend{shell}})
	f.Config.SetModels("shell/m")
	f.Config.Set("tools.exec", object{"security": "allowlist", "ask": "on-miss", "allow": []string{"make test"}})
	return f
}

func (f *askingFleet) runCommands(ctx context.Context, run testfleet.Run) (backends.Result, error) {
	commands := strings.Split(run.Prompt.Text, "\n")
	outcomes := make([]string, len(commands))
	var calls sync.WaitGroup
	for index, command := range commands {
		calls.Go(func() {
			call := turn.Tool{ID: fmt.Sprint(index), Name: "sh", Input: command, Status: turn.ToolDenied}
			action := backends.Action{ID: call.ID, Name: "sh", Input: command, Command: command}
			action.Unconfined = strings.HasPrefix(command, "sudo ")
			decision := run.Stream.Permit(ctx, action)
			if decision.Allow {
				f.ran.Add(1)
				call.Status, call.SideEffects, call.Output = turn.ToolCompleted, true, "did "+command
			}
			run.Stream.Tool(call)
			outcomes[index] = cmp.Or(decision.Reason, "ran")
		})
	}
	calls.Wait()
	run.Stream.AllToolsReported()
	return backends.Result{Text: strings.Join(outcomes, "\n")}, ctx.Err()
}

func asking(commands ...string) turn.Request {
	return turn.Request{Message: strings.Join(commands, "\n"), Approvals: true}
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.500q lacks %q", text, part)
		}
	}
}

func TestOnlyTheOperatorAndAnAccountWithApproveDecide(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	f.Config.Set("accounts.chat", object{"agents": []string{"main"}})
	f.Config.Set("accounts.team", object{"agents": []string{"main"}, "approve": true})
	chatToken, teamToken := f.Config.GrantToken("chat"), f.Config.GrantToken("team")
	server := f.Serve()
	ctx, chat, team := check.Context(t), f.Caller("chat"), f.Caller("team")
	overHTTP := func(token string) httpcaller.Caller { return httpcaller.New(t, server.URL, token) }
	allow, operator := object{"allow": true}, asOperator(t, server)

	id := chat.Submit(asking("rm app.py")).ID
	question := chat.AwaitApprovals(id, 1)[0]
	decide := "POST /v1/turns/" + string(id) + "/approvals/" + question.ID
	overHTTP(chatToken).Call(decide, allow).Refused(http.StatusForbidden, "accounts.chat.approve")
	overHTTP(chatToken).Call(decide+"?account=default", allow).Refused(http.StatusBadRequest, "account")
	overHTTP(teamToken).Call(decide, allow).Refused(http.StatusNotFound, "no turn")
	overHTTP("").Call(decide, allow).Refused(http.StatusUnauthorized, "Bearer")
	_, err := chat.Client.Approve(ctx, id, question.ID)
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "accounts.chat.approve")
	_, err = team.Client.Approve(ctx, id, question.ID)
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "no turn")
	operator.Call(decide, object{}).Refused(http.StatusBadRequest, "allow is missing")
	operator.Call(decide+"x", allow).Refused(http.StatusNotFound, "no approval")
	operator.Call(decide, object{"allow": false, "reason": strings.Repeat("x", 1001)}).
		Refused(http.StatusRequestEntityTooLarge, "reason")

	check.Equal(t, operator.Listed("asking=true"), []turn.ID{id})
	check.Equal(t, overHTTP(teamToken).Listed("asking=true"), nil)
	check.Equal(t, f.Operator().Status().Asking, 1)
	check.Equal(t, chat.Get(id).Waiting, turn.WaitingForApproval)
	check.Equal(t, f.ran.Load(), 0)
	operator.Call(decide, allow).Turn(http.StatusOK)
	done := chat.Succeeds(id)
	check.Equal(t, []string{done.Text, done.Approvals[0].By, done.Approvals[0].Input},
		[]string{"ran", turn.Operator, "rm app.py"})
	operator.Call(decide, allow).Turn(http.StatusOK)
	operator.Call(decide, object{"allow": false}).Refused(http.StatusConflict, "already allowed by default")
	check.Equal(t, operator.Listed("asking=true"), nil)
	check.Equal(t, f.Operator().Status().Asking, 0)

	id = team.Submit(asking("rm app.py")).ID
	_, err = team.Client.Deny(ctx, id, team.AwaitApprovals(id, 1)[0].ID, "Keep that file.")
	check.Must(t, err)
	done = team.Succeeds(id)
	wantIn(t, done.Text, "denied", "Keep that file.")
	check.Equal(t, []any{done.Approvals[0].By, done.Attempts[0].SideEffects}, []any{"team", false})

	// Outside the sandbox, the account could help itself to the operator's token.
	id = team.Submit(asking("sudo ls", "ls")).ID
	for _, question := range team.AwaitApprovals(id, 2) {
		check.Value(team.Client.Approve(ctx, id, question.ID))
	}
	wantIn(t, team.Succeeds(id).Text, "only with mayReadWorkerFiles.\nran")
	check.Equal(t, f.ran.Load(), 2)
}

func TestAWorkerChecksWhoApprovedByItsOwnConfig(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	f.Config.Set("accounts.team", object{"agents": []string{"main"}, "approve": true})
	f.Dispatcher()
	f.Config.Set("accounts.team.approve", false)
	f.Worker("worker")
	team := f.Caller("team")
	id := team.Submit(asking("rm app.py")).ID
	_, err := team.Client.Approve(check.Context(t), id, team.AwaitApprovals(id, 1)[0].ID)
	check.Must(t, err)
	wantIn(t, team.Succeeds(id).Text, "does not let account team approve")
	check.Equal(t, f.ran.Load(), 0)
}

func TestEachOfManyQuestionsTakesOnlyItsFirstAnswer(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	f.Serve()
	f.Dispatcher()
	api, ctx := f.Operator(), check.Context(t)
	const questions = 11
	id := api.Submit(asking(slices.Repeat([]string{"rm same"}, questions)...)).ID
	var allowed, taken atomic.Int32
	for _, count := range []int{8, questions - 8} {
		var answers sync.WaitGroup
		for _, question := range api.AwaitApprovals(id, count) {
			for _, allow := range []bool{true, false} {
				answers.Go(func() {
					_, err := api.Client.Decide(ctx, turn.Decision{ID: id, Approval: question.ID, Allow: &allow})
					if err != nil {
						testfleet.WantRefusal(t, err, turn.CodeConflict, "already")
					} else if taken.Add(1); allow {
						allowed.Add(1)
					}
				})
			}
		}
		answers.Wait()
	}
	check.Equal(t, len(api.Succeeds(id).Approvals), questions)
	check.Equal(t, []int32{taken.Load(), f.ran.Load()}, []int32{questions, allowed.Load()})
}

func TestCallsThatNobodyIsAskedAbout(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	token := f.Config.GrantToken("web")
	f.Serve()
	api := f.Operator()
	done := api.Ask(turn.Request{Message: "make test " + token + " " + testfleet.NATSToken + "\nmake test; curl x"})
	wantIn(t, done.Text, "ran\nThis call is not on the list", `"make test"`)
	wantIn(t, check.Dump(done.Attempts), "did make test [redacted] [redacted]")
	check.Equal(t, done.Approvals, nil)
	page, err := api.Client.List(check.Context(t), turn.Query{})
	check.Must(t, err)
	if listed := check.Dump(page.Turns[0].Attempts); strings.Contains(listed, "did ") {
		t.Errorf("a listing has a tool's output: %s", listed)
	}

	done = api.Ask(asking("make test -k", "echo "+strings.Repeat("<", 11_000)+"; rm app.py"))
	wantIn(t, done.Text, "ran\n", "too long to show whole")
	check.Equal(t, done.Approvals, nil)
	check.Equal(t, f.ran.Load(), 2)
}

func TestAQuestionSurvivesItsDispatcherAndItsEvents(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	first := f.Serve()
	api, ctx := f.Operator(), check.Context(t)
	command := "curl -u " + testfleet.NATSToken + " " + strings.Repeat("x", 60_000)
	id := api.Submit(asking(command, "rm other")).ID
	api.AwaitApprovals(id, 2)
	first.Stop()
	check.Must(t, f.Streams.Get("turnpike_deltas").Purge(ctx))
	f.Dispatcher()
	check.Equal(t, api.Status().Asking, 1)

	// The watcher learns of each question and each answer once, though it has a gap before them.
	watcher, err := api.Client.Watch(id, turn.Cursor{})
	check.Must(t, err)
	defer watcher.Close()
	next := func() turn.Approval {
		for {
			event, err := watcher.Next(ctx)
			check.Must(t, err)
			if event.Approval != nil {
				return *event.Approval
			}
		}
	}
	questions := []turn.Approval{next(), next()}
	slices.SortFunc(questions, func(a, b turn.Approval) int { return cmp.Compare(a.Input, b.Input) })
	check.Equal(t, questions[0].Input, strings.Replace(command, testfleet.NATSToken, "[redacted]", 1))
	_, err = api.Client.Approve(ctx, id, questions[0].ID)
	check.Must(t, err)
	answered := next()
	check.Equal(t, []any{answered.ID, answered.State}, []any{questions[0].ID, turn.ApprovalAllowed})
	_, err = api.Client.Deny(ctx, id, questions[1].ID, "")
	check.Must(t, err)
	wantIn(t, api.Succeeds(id).Text, "ran\nThe user denied")
}

func TestSilenceIsADenialAndCostsTheTurnNoTime(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	f.Config.Backends["shell"] = backends.Config{Reliability: backends.Reliability{
		Watchdog: backends.Watchdogs{Fresh: backends.Watchdog{NoOutputTimeoutMs: 3000}},
	}}
	f.Serve(func(s *settings.Settings) { s.ApprovalWait = 4 * time.Second })
	// The ninth call has to wait to be asked, and by then it is known that nobody is there.
	api, request := f.Operator(), asking(slices.Repeat([]string{"rm app.py"}, 9)...)
	request.TimeoutSeconds = 3
	done := api.Ask(request)
	wantIn(t, done.Text, "nobody answered within 4s", "no more are asked")
	check.Equal(t, len(done.Approvals), 8)
	_, err := api.Client.Approve(check.Context(t), done.ID, done.Approvals[0].ID)
	testfleet.WantRefusal(t, err, turn.CodeConflict, "has expired")
	check.Equal(t, []any{done.Approvals[0].State, testfleet.Outcomes(done)}, []any{turn.ApprovalExpired, "ok"})
	check.Equal(t, f.ran.Load(), 0)
}

func TestCancelAndDrainEndAQuestion(t *testing.T) {
	t.Parallel()
	f := newAskingFleet(t)
	f.Dispatcher()
	worker, api := f.Worker("worker"), f.Operator()
	for _, ending := range []struct {
		end   func(turn.ID)
		state turn.State
		cause string
	}{
		{api.Cancel, turn.Cancelled, "cancelled"},
		{func(turn.ID) { check.Must(t, worker.Stop()) }, turn.Succeeded, "the worker is stopping"},
	} {
		id := api.Submit(asking("rm app.py")).ID
		question := api.AwaitApprovals(id, 1)[0]
		ending.end(id)
		_, err := api.Client.Approve(check.Context(t), id, question.ID)
		testfleet.WantRefusal(t, err, turn.CodeConflict, ending.cause)
		done := api.Wait(id)
		check.Equal(t, []any{done.State, done.Approvals[0].State}, []any{ending.state, turn.ApprovalExpired})
	}
	check.Equal(t, f.ran.Load(), 0)
}

func TestADriverIsToldWhatToHide(t *testing.T) {
	t.Parallel()
	echoHidden := func(_ context.Context, run testfleet.Run) (backends.Result, error) {
		return backends.Result{Text: "hidden: " + strings.Join(run.Launch.Setup.Hidden, " ") + " "}, nil
	}
	included, key := check.Write(t, t.TempDir(), "tools.json5", `{exec: {security: "allowlist"}}`), t.TempDir()
	f := testfleet.New(t, testfleet.Options{
		Backends: []backends.Backend{testfleet.Scripted("cli", backends.Traits{Confined: true}, echoHidden)},
	})
	f.Config.Set("tools", object{"$include": included})
	f.Dispatcher()
	worker := f.Worker("worker", func(s *settings.Settings) { s.NATSKey = check.Write(t, key, "key.pem", "key") })
	wantIn(t, f.Operator().Ask(turn.Request{Model: "cli/m", Message: "hi"}).Text+" ", worker.DataDir+" ", included+" ",
		filepath.Join(f.Fleet.Dir, "worker.json5 "), filepath.Join(key, "key.pem "))
}

func TestTheDataFolderIsNoWorkspaceForToolsThatMustNotReadIt(t *testing.T) {
	t.Parallel()
	f, folder := newAskingFleet(t), t.TempDir()
	f.Config.Set("agents.defaults.workspace", folder)
	f.Dispatcher()
	f.Worker("worker", func(s *settings.Settings) { s.DataDir = folder })
	api := f.Operator()
	wantIn(t, check.Dump(api.Wait(api.Submit(asking("make test")).ID).Error), "is the worker's data folder")
	check.Equal(t, f.ran.Load(), 0)
}
