package scenarios

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestHTTPCarriesATurnThroughItsLife(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	const name = "team/a b?é"
	inConversation := "conversation=" + url.QueryEscape(name)
	ask := turn.Request{Model: "stub-cli/m", Conversation: name, Message: "hello"}

	savedOnWindows := "\uFEFF" + check.Dump(ask) + "\r\n"
	first := api.Call("POST /v1/turns?wait=true", savedOnWindows, "Idempotency-Key", "k").Turn(http.StatusOK)
	if first.Text != "echo: hello" || api.Get(first.ID).Text != first.Text {
		t.Fatalf("got %s", check.Dump(first))
	}
	again := api.Call("POST /v1/turns", ask, "Idempotency-Key", "k")
	if again.Turn(http.StatusAccepted).ID != first.ID || again.Header.Get("Location") != "/v1/turns/"+string(first.ID) {
		t.Errorf("the same key led to %s", again.Header.Get("Location"))
	}
	ask.Message = "held GATE:life"
	api.Call("POST /v1/turns", ask, "Idempotency-Key", "k").Refused(http.StatusConflict, "another body")

	held := api.Submit(ask)
	f.Stub.Started("held", 1)
	api.Call("POST /v1/turns/"+string(held.ID)+"/cancel", nil).Turn(http.StatusOK)
	ended := api.Wait(held.ID)
	if ended.State != turn.Cancelled {
		t.Fatalf("got %s", check.Dump(ended))
	}
	f.Stub.Open("life")
	replayed := api.Call("POST /v1/turns/"+string(held.ID)+"/replay", object{"model": "serial-cli/m"})
	replay := httpcaller.Body[turn.Replayed](replayed, http.StatusOK).Turn
	ended = api.Wait(replay.ID)
	if ended.State != turn.Succeeded || ended.Model != "serial-cli/m" || ended.ReplayOf != held.ID {
		t.Fatalf("got %s", check.Dump(ended))
	}

	page := httpcaller.Body[turn.Page](api.Call("GET /v1/turns?limit=2&"+inConversation, nil), http.StatusOK)
	rest := api.Listed(inConversation + "&cursor=" + page.Next)
	if len(page.Turns) != 2 || !slices.Equal(rest, []turn.ID{first.ID}) {
		t.Errorf("listed %s and then %v", check.Dump(page), rest)
	}
	ids := api.Listed("state=cancelled")
	if !slices.Equal(ids, []turn.ID{held.ID}) {
		t.Errorf("the cancelled turns are %v", ids)
	}

	conversation := "/v1/conversations/" + url.PathEscape(name)
	api.Call("POST "+conversation+"/reset", nil).Turn(http.StatusAccepted)
	ask.Message = "blank"
	api.Finish(ask)
	if strings.Contains(f.Stub.Started("blank", 1).Prompt, "hello") || f.Stub.Started("blank", 1).Resumed {
		t.Error("the reset left the session in place")
	}
	api.Wait(api.Call("DELETE "+conversation, nil).Turn(http.StatusAccepted).ID)
	api.Call("GET /v1/turns/"+string(first.ID), nil).Refused(http.StatusNotFound, "no turn")
}

func TestHTTPNeedsATokenAndConfinesItsAccount(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	firstToken, secondToken := f.Config.GrantToken("first"), f.Config.GrantToken("second")
	server := f.Serve(func(s *settings.Settings) { s.LogLevel = "debug" })
	operator := asOperator(t, server)
	first, second := httpcaller.New(t, server.URL, firstToken), httpcaller.New(t, server.URL, secondToken)

	file, err := httpcaller.OpenAPI()
	check.Must(t, err)
	for path, methods := range file.Paths {
		for method := range methods {
			for _, token := range []string{"", "a-wrong-token"} {
				operation := strings.ToUpper(method) + " " + strings.NewReplacer("{", "", "}", "").Replace(path)
				reply := httpcaller.New(t, server.URL, token).Call(operation, nil)
				if path == "/healthz" || path == "/readyz" {
					httpcaller.Body[object](reply, http.StatusOK)
				} else {
					reply.Refused(http.StatusUnauthorized, "token")
				}
			}
		}
	}

	ask := turn.Request{Model: "stub-cli/m", Conversation: "same", Key: "same", Message: "a secret of first's"}
	firstTurn := first.Finish(ask)
	ask.Message = "second's"
	secondTurn := second.Finish(ask)
	step := f.Stub.Started("second's", 1)
	if step.Resumed || strings.Contains(step.Prompt, "secret") {
		t.Errorf("second joined first's conversation: %s", check.Dump(step))
	}
	for _, operation := range []string{
		"GET /v1/turns/ID", "GET /v1/turns/ID/events", "POST /v1/turns/ID/cancel", "POST /v1/turns/ID/replay",
	} {
		operation = strings.Replace(operation, "ID", string(firstTurn.ID), 1)
		second.Call(operation, nil).Refused(http.StatusNotFound, "no turn")
	}
	for _, operation := range []string{
		"GET /v1/turns?account=first", "GET /v1/turns?account=*", "POST /v1/turns?account=first",
		"DELETE /v1/conversations/same?account=first",
		"GET /v1/status", "GET /metrics", "POST /v1/lanes/stub-cli/pause",
	} {
		second.Call(operation, nil).Refused(http.StatusForbidden, "operator")
	}
	own, all := second.Listed(""), operator.Listed("conversation=same")
	if !slices.Equal(own, []turn.ID{secondTurn.ID}) || !slices.Equal(all, []turn.ID{secondTurn.ID, firstTurn.ID}) {
		t.Errorf("second lists %v, and the operator %v", own, all)
	}
	operator.Wait(operator.Call("DELETE /v1/conversations/same?account=first", nil).Turn(http.StatusAccepted).ID)
	first.Call("GET /v1/turns/"+string(firstTurn.ID), nil).Refused(http.StatusNotFound, "no turn")
	if operator.Get(secondTurn.ID).Text != "echo: second's" {
		t.Error("the operator cannot read second's turn")
	}
	for _, secret := range []string{testfleet.OperatorToken, firstToken, "a-wrong-token", "secret of first"} {
		if strings.Contains(f.Log.String(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}
}

func TestHTTPRefusesBadInputAndStoresNothing(t *testing.T) {
	t.Parallel()
	api := asOperator(t, newFleet(t).Serve(func(s *settings.Settings) {
		s.Limits.MessageBytes, s.Limits.SystemBytes, s.Limits.HistoryBytes, s.Limits.ImageBytes = 100, 100, 100, 100
		s.Limits.FileBytes, s.Limits.ToolBytes, s.Limits.ResultBytes, s.Limits.SchemaBytes = 100, 100, 100, 100
	}))
	const submit, complete = "POST /v1/turns", "POST /v1/chat/completions"
	with := func(fields string) string {
		return `{"model":"stub-cli/m","messages":[{"role":"user","content":"hi"}],` + fields + `}`
	}
	saying := func(content string) string {
		return `{"model":"stub-cli/m","messages":[{"role":"user","content":` + content + `}]}`
	}
	image := func(url string) string { return saying(`[{"type":"image_url","image_url":{"url":"` + url + `"}}]`) }
	long := strings.Repeat("x", 101)
	for _, test := range []struct {
		operation string
		body      any
		status    int
		cause     string
	}{
		{submit, ``, 400, "not valid JSON"},
		{submit, `{"message": hi}`, 400, "at byte 13"},
		{submit, `{"message":"hi"} {}`, 400, "after top-level value"},
		{submit, `[]`, 400, "JSON object"},
		{submit, `{"message":7}`, 400, "message must be a string"},
		{submit, `{"message":"hi","conversationId":"c"}`, 400, "conversationId"},
		{submit, "{\"message\":\"\xff\"}", 400, "UTF-8"},
		{submit, `{"message":"hi","model":"nope/m"}`, 404, "stub-cli"},
		{submit, `{"message":"` + long + `"}`, 413, "TURNPIKE_MAX_MESSAGE_BYTES"},
		{submit + "?wait=maybe", `{}`, 400, "wait must be"},
		{"GET /v1/turns?state=done", nil, 400, "succeeded"},
		{"GET /v1/turns?status=failed", nil, 400, `"status" is not one of`},
		{"DELETE /v1/conversations/c?user=bot", nil, 400, `"user" is not one of [account]`},
		{"GET /v1/turns?limit=0", nil, 400, "limit"},
		{"GET /v1/turns?since=1h", nil, 400, "since"},
		{"GET /v1/turns/default.*.%3E/events", nil, 400, "not a turn id"},
		{"GET /v1/turns/x/events?cursor=x", nil, 400, "not a cursor"},
		{"PUT /v1/turns", nil, 405, "GET, POST"},
		{"POST /v1/responses", `{}`, 400, "input is empty"},
		{"POST /chat/completions", `{}`, 404, "ends in /v1"},
		{"GET /v1/models/nope", nil, 404, "nope"},

		{complete, `{"messages":`, 400, "not valid JSON"},
		{complete, `{"model":"stub-cli/m"}`, 400, "messages must end with a user message"},
		{complete, httpcaller.ChatBody("stub-cli/m", "hi", "Well,"), 400, "assistant message"},
		{complete, httpcaller.ChatBody("gpt-4o", "hi"), 404, "gpt-4o"},
		{complete, httpcaller.ChatBody("agent:nope", "hi"), 400, "nope"},
		{complete, httpcaller.ChatBody("stub-cli/m", long, "a", "hi"), 413, "TURNPIKE_MAX_HISTORY_BYTES"},
		{complete, with(`"padding":"` + strings.Repeat("x", 1100<<10) + `"`), 413, "the body is larger"},
		{complete, with(`"stream":true,"n":2`), 400, "n must be 1"},
		{complete, with(`"stream":"yes"`), 400, "stream must be true or false"},
		{complete, with(`"tool_choice":"required"`), 400, "tool_choice"},
		{complete, with(`"tool_choice":{"type":"function","function":{"name":"f"}}`), 400, "tool_choice"},
		{complete, with(`"function_call":{"name":"f"}`), 400, "function_call"},
		{complete, with(`"response_format":{"type":"yaml"}`), 400, "response_format"},
		{complete, with(`"logprobs":true`), 400, "logprobs"},
		{complete, with(`"modalities":["audio"]`), 400, "modalities"},
		{complete, with(`"reasoning_effort":"huge"`), 400, "reasoning_effort"},
		{complete, `{"messages":[{"role":"robot","content":"hi"}]}`, 400, "robot"},
		{complete, saying(`7`), 400, "content must be a string"},
		{complete, saying(`[{"type":"input_audio"}]`), 400, "input_audio"},
		{complete, image(api.URL + "/assets/logo.svg"), 400, "remote image_url"},
		{complete, image("data:image/png;base64,?"), 400, "not base64"},
		{complete, image("data:image/png;base64,aGk="), 400, "send a PNG"},
	} {
		api.Call(test.operation, test.body).Refused(test.status, test.cause)
	}
	stored := api.Listed("")
	if len(stored) > 0 {
		t.Errorf("stored %v", stored)
	}
}
