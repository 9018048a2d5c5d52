package integration

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

var weatherTool = []turn.Function{{
	Name: "get-weather", Description: "The weather in a city.",
	Parameters: []byte(`{"type":"object","properties":{"city":{"type":"string"}}}`),
}}

// wantPairs checks that a request has one call for each result, with that result, and no other.
func wantPairs(t *testing.T, seen mockapi.Request, results ...string) {
	t.Helper()
	whole := len(seen.Calls) == len(results) && seen.Orphans == 0
	for index := 0; whole && index < len(results); index++ {
		whole = strings.Contains(seen.Calls[index].Result, results[index]) && seen.Count(results[index]) == 0
	}
	if !whole {
		t.Errorf("want the results %q, and the model got %+v with %d orphans and the texts %q",
			results, seen.Calls, seen.Orphans, seen.UserTexts)
	}
}

func TestCallsOutliveTheirHost(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		w.setEnv(cliLease)
		w.external()
		w.dispatcher()
		api := w.asOperator()
		request := turn.Request{Conversation: "c", Model: modelOf(cli), Tools: weatherTool}
		a := w.cliWorker("a", mock, cli, "key")

		request.Message = "coat?" +
			mockapi.Call("get-weather", `{"city":"Oslo"}`) + mockapi.Call("get-weather", `{"city":"Rome"}`)
		asked := api.Ask(request)
		if len(asked.ToolCalls) != 2 || asked.StopReason != turn.StopToolCalls || asked.MayHaveActed() {
			t.Fatalf("the turn is %s", check.Dump(asked))
		}
		check.Equal(t, asked.ToolCalls[1].Name+string(asked.ToolCalls[1].Arguments), `get-weather{"city":"Rome"}`)
		w.destroy("a", a)

		w.cliWorker("b", mock, cli, "key")
		request.Message, request.ToolResults = "", []turn.ToolResult{
			{ID: asked.ToolCalls[0].ID, Content: "sleet-in-oslo"}, {ID: asked.ToolCalls[1].ID, Content: "sun-in-rome"},
		}
		answered := api.Ask(request)
		if answered.Worker != "b" || !answered.Session.Resumed || !strings.Contains(answered.Text, "sun-in-rome") {
			t.Errorf("after the move, the turn is %s", check.Dump(answered))
		}
		wantPairs(t, wantSeen(t, mock, "coat?"), "sleet-in-oslo", "sun-in-rome")

		// The cut rolls the session back, so the turn after it starts from the stored file once more.
		request.ToolResults, request.Stop = nil, []string{" END"}
		mock.Script("recite", mockapi.Say("kept-words END unseen-words"))
		request.Message = "recite"
		cut := api.Ask(request)
		check.Equal(t, cut.Text+" "+string(cut.StopReason), "kept-words stop")
		wantPairs(t, wantSeen(t, mock, "recite"), "sleet-in-oslo", "sun-in-rome")

		request.Stop, request.Schema = nil, []byte(`{"type":"object","required":["coat"]}`)
		mock.Script("decide", mockapi.Say("Yes."), mockapi.Say(`{"coat":true}`))
		request.Message = "decide"
		check.Equal(t, api.Ask(request).Text, `{"coat":true}`)
		seen := wantSeen(t, mock, "cannot be used")
		wantPairs(t, seen, "sleet-in-oslo", "sun-in-rome")
		if !seen.Mentions("kept-words") || seen.Mentions("unseen-words") {
			t.Errorf("after the cut, the model got %q and %q", seen.UserTexts, seen.AssistantTexts)
		}
	})
}

func TestResultsOutliveAFailedACancelledAndACutTurn(t *testing.T) {
	forEachCLI(t, func(t *testing.T, cli realcli.CLI) {
		w := newWorld(t)
		mock := w.mock()
		w.external()
		w.dispatcher()
		w.cliWorker("a", mock, cli, "key")
		api := w.asOperator()
		request := turn.Request{Conversation: "c", Model: modelOf(cli), Tools: weatherTool}
		request.Message = "coat?" + mockapi.Call("get-weather", `{"city":"Oslo"}`)
		id := api.Ask(request).ToolCalls[0].ID

		// The warm process has taken these results when its request fails.
		mock.Script("lost-words", mockapi.End(mockapi.Filtered))
		request.Message, request.ToolResults = "", []turn.ToolResult{{ID: id, Content: "lost-words"}}
		check.Equal(t, api.Finish(request).State, turn.Failed)

		mock.Script("cancelled-words", mockapi.Hang)
		request.ToolResults[0].Content = "cancelled-words"
		hanging, watcher, err := api.Client.Stream(check.Context(t), request)
		check.Must(t, err)
		defer watcher.Close()
		for event := (turn.Event{}); event.Type != turn.EventDelta; {
			event, err = watcher.Next(check.Context(t))
			check.Must(t, err)
		}
		api.Cancel(hanging.ID)
		check.Equal(t, api.Wait(hanging.ID).State, turn.Cancelled)

		mock.Script("sleet-in-oslo", mockapi.Say("kept unseen-words"))
		request.ToolResults[0].Content, request.MaxTokens = "sleet-in-oslo", 1
		cut := api.Ask(request)
		check.Equal(t, cut.Text+" "+string(cut.StopReason), "kept length")

		api.Ask(turn.Request{Conversation: "c", Model: modelOf(cli), Message: "and now?"})
		seen := wantSeen(t, mock, "and now?")
		wantPairs(t, seen, "sleet-in-oslo")
		if seen.Mentions("lost-words") || seen.Mentions("cancelled-words") || seen.Mentions("unseen-words") {
			t.Errorf("the model got %q and %q", seen.UserTexts, seen.AssistantTexts)
		}
	})
}
