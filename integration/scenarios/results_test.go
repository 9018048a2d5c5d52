package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var lookUp = []turn.Function{{Name: "look"}}

// recall answers with all that its model was told, joined by "|". A message "call a b" makes calls with those ids.
func recall(prompt backends.Prompt, earlier []string) (backends.Result, error) {
	for _, result := range prompt.Results {
		earlier = append(earlier, result.ID+"="+result.Content)
	}
	if prompt.Text != "" {
		earlier = append(earlier, prompt.Text)
	}
	result := backends.Result{Text: strings.Join(earlier, "|")}
	if ids, calls := strings.CutPrefix(prompt.Text, "call "); calls {
		for id := range strings.FieldsSeq(ids) {
			result.Calls = append(result.Calls, turn.ToolCall{ID: id, Name: "look", Arguments: json.RawMessage(`{}`)})
		}
	}
	return result, nil
}

// recallFleet has two backends that answer with recall: "api" is given the history, and "cli" keeps a portable session.
// Neither has a model named "broken".
func recallFleet(t testing.TB) *testfleet.Harness {
	api := func(_ context.Context, run testfleet.Run) (backends.Result, error) {
		if run.Launch.Setup.Model == "broken" {
			return backends.Result{}, backends.Reported(turn.ClassModelNotFound, "no such model")
		}
		var earlier []string
		for _, message := range run.Prompt.History {
			for _, result := range message.ToolResults {
				earlier = append(earlier, result.ID+"="+result.Content)
			}
			if message.Role == turn.User && message.Content != "" {
				earlier = append(earlier, message.Content)
			}
		}
		return recall(run.Prompt, earlier)
	}
	cli := func(_ context.Context, run testfleet.Run) (backends.Result, error) {
		id, session := "session of "+run.Prompt.Text[:min(len(run.Prompt.Text), 20)], []byte(nil)
		if resume := run.Launch.Resume; resume != nil {
			id, session = resume.ID, check.Value(os.ReadFile(resume.File))
		}
		earlier := strings.FieldsFunc(string(session), func(r rune) bool { return r == '\n' })
		result, err := recall(run.Prompt, earlier)
		result.SessionID, result.SessionFile = id, filepath.Join(run.Launch.Dir, "session")
		check.Must(t, os.WriteFile(result.SessionFile, []byte(strings.ReplaceAll(result.Text, "|", "\n")+"\n"), 0o600))
		return result, err
	}
	return testfleet.New(t, testfleet.Options{HTTP: true, Backends: []backends.Backend{
		testfleet.Scripted("api", backends.Traits{TakesHistory: true, Functions: true, Confined: true}, api),
		testfleet.Scripted("cli", backends.Traits{Portable: true, Functions: true, Confined: true}, cli),
	}})
}

func answering(conversation string, ids ...string) turn.Request {
	request := turn.Request{Conversation: conversation, Model: "api/m", Tools: lookUp}
	for _, id := range ids {
		request.ToolResults = append(request.ToolResults, turn.ToolResult{ID: id, Content: "found"})
	}
	return request
}

// wantRefused requires that a request is refused, and that it leaves no turn.
func wantRefused(t *testing.T, api testfleet.Caller, request turn.Request, code turn.Code, cause string) {
	t.Helper()
	request = request.WithKey()
	_, err := api.Client.Submit(check.Context(t), request)
	testfleet.WantRefusal(t, err, code, cause)
	page := check.Value(api.Client.List(check.Context(t), turn.Query{Conversation: request.ConversationName()}))
	if slices.ContainsFunc(page.Turns, func(stored turn.Turn) bool { return stored.ID == request.ID(stored.Account) }) {
		t.Errorf("the refused request was stored: %s", check.Dump(page))
	}
}

func TestResultsMustAnswerExactlyTheOpenCalls(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve()
	f.Dispatcher()
	api := f.Operator()
	wantRefused(t, api, answering("c", "a"), turn.CodeInvalid, "no call waits")
	called := api.Ask(turn.Request{Conversation: "c", Model: "api/m", Tools: lookUp, Message: "call a b"})
	wantRefused(t, api, answering("c", "a"), turn.CodeInvalid, `"b" has no result`)
	wantRefused(t, api, answering("c", "a", "b", "x"), turn.CodeInvalid, `unknown call "x"`)

	results := answering("c", "b", "a")
	results.Key, results.After = "k", called.ID
	answered := api.Ask(results)
	check.Equal(t, answered.Text, "call a b|a=found|b=found")
	check.Equal(t, answered.Preview, "(tool results: 2)")
	check.Equal(t, api.Ask(results).CreatedAt, answered.CreatedAt)
	results.Key = "other"
	wantRefused(t, api, results, turn.CodeConflict, "already follows")
	wantRefused(t, api, answering("c", "a", "b"), turn.CodeInvalid, "no call waits")

	// Each round is sent the moment that the one before has finished, to either dispatcher.
	for round := range 20 {
		next := answering("loop", fmt.Sprint(round-1))
		if round == 0 {
			next.ToolResults = nil
		}
		next.Message = fmt.Sprint("call ", round)
		api.Ask(next)
	}

	// A command that comes with results is only text.
	reset := answering("loop", "19")
	reset.Message = "/new"
	if text := api.Ask(reset).Text; !strings.HasSuffix(text, "19=found|/new") {
		t.Errorf("the answer is %q", text)
	}
}

func TestTheWorkerChecksResultsThatWaitBehindATurnAndAReplayBringsThemAgain(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve()
	api := f.Operator()
	api.Pause("api")
	api.Submit(turn.Request{Conversation: "c", Model: "api/m", Tools: lookUp, Message: "call a"})
	wrong := api.Submit(answering("c", "x"))
	right := answering("c", "a")
	right.Model = "api/broken"
	failed := api.Submit(right)
	api.Resume("api")
	if ended := api.Wait(wrong.ID); ended.Error == nil || !strings.Contains(ended.Error.Message, `"x"`) {
		t.Errorf("the wrong results ended as %s", check.Dump(ended))
	}
	api.Wait(failed.ID)
	_, err := api.Client.Replay(check.Context(t), turn.Replay{ID: wrong.ID})
	testfleet.WantRefusal(t, err, turn.CodeConflict, "no longer fit")
	check.Equal(t, api.Succeeds(api.Replay(turn.Replay{ID: failed.ID, Model: "api/m"}).ID).Text, "call a|a=found")

	// The calls of a history stay open though the turn that brought it fails.
	seeding := answering("seeded", "s")
	seeding.Model = "api/broken"
	seeding.History = []turn.Message{
		{Role: turn.User, Content: "seed"},
		{Role: turn.Assistant, ToolCalls: []turn.ToolCall{{ID: "s", Name: "look", Arguments: json.RawMessage(`{}`)}}},
	}
	failed = api.Finish(seeding)
	wantRefused(t, api, answering("seeded", "x"), turn.CodeInvalid, "the calls that wait are s")
	check.Equal(t, api.Succeeds(api.Replay(turn.Replay{ID: failed.ID, Model: "api/m"}).ID).Text, "seed|s=found")
}

func TestARequestIsCheckedAndReadBackWithAllOfItsFields(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	web, api := asOperator(t, f.Dispatcher()), f.Operator()
	request := turn.Request{
		Conversation: "c", Key: "k", Model: "stub-cli/m", Files: []turn.File{{Name: "a.txt", Data: []byte("text")}},
		Tools:  []turn.Function{{Name: "look", Parameters: json.RawMessage(`{"required":"name"}`)}},
		Schema: json.RawMessage(`{"type":"objekt"}`), Stop: []string{"END"}, MaxTokens: 9,
		ToolChoice: turn.ToolChoice{Mode: turn.ChoiceAuto}, Sampling: turn.Sampling{Temperature: new(0.0)},
	}
	wantRefused(t, api, request, turn.CodeInvalid, `tool "look" is not a valid JSON Schema`)
	request.Tools[0].Parameters = json.RawMessage(`{"required":["name"]}`)
	web.Call("POST /v1/turns", request).Refused(http.StatusBadRequest, "schema is not a valid JSON Schema")
	request.Schema = json.RawMessage(`{"type":"object"}`)

	accepted := web.Submit(request)
	check.Equal(t, accepted.Preview, "(file: a.txt)")
	check.Equal(t, fmt.Sprint(accepted.Ignored), "[tools temperature]")
	api.Cancel(accepted.ID)
	for _, id := range []turn.ID{accepted.ID, api.Replay(turn.Replay{ID: accepted.ID}).ID} {
		stored := httpcaller.Body[turn.Request](web.Call("GET /v1/turns/"+string(id)+"/request", nil), http.StatusOK)
		stored.Key, stored.Agent = request.Key, ""
		check.Equal(t, check.Dump(stored), check.Dump(request))
	}
}

func TestARecordIsInTheOldestFormatThatHoldsItsNeeds(t *testing.T) {
	t.Parallel()
	f := recallFleet(t)
	f.Serve()
	api := f.Operator()
	log, states := f.Streams.Get("turnpike_turns"), f.Streams.Get("KV_turnpike_sessions")
	wantFormat := func(request turn.Request, want string) {
		t.Helper()
		request.Conversation, request.Model = "c", "api/m"
		id := api.Ask(request).ID
		entry := check.Value(log.GetLastMsgForSubject(t.Context(), "turnpike.turn."+string(id)))
		check.Equal(t, entry.Header.Get("Turnpike-Version"), want)
		check.Eventually(t, "the state in format "+want, func() bool {
			state, err := states.GetLastMsgForSubject(t.Context(), "$KV.turnpike_sessions.>")
			return err == nil && state.Header.Get("Turnpike-Version") == want
		})
	}
	wantFormat(turn.Request{Message: "plain"}, "1")
	wantFormat(turn.Request{Message: "call a", Tools: lookUp}, "2")
	wantFormat(turn.Request{Message: "plain, but in a conversation with calls"}, "2")
	wantFormat(turn.Request{Message: "all of it", WholeHistory: true}, "3")
	wantFormat(turn.Request{Message: "plain, after a turn that an older worker cannot read"}, "3")
	wantFormat(turn.Request{Message: "/new"}, "1")
	wantFormat(turn.Request{Message: "plain again"}, "1")
}
