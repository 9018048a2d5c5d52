package integration

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

func (c httpCaller) submit(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.call("POST /v1/turns", request).turn(http.StatusAccepted)
}

func (c httpCaller) finish(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.call("POST /v1/turns?wait=true", request).turn(http.StatusOK)
}

func (c httpCaller) get(id turn.ID) turn.Turn {
	c.t.Helper()
	return c.call("GET /v1/turns/"+string(id), nil).turn(http.StatusOK)
}

func (c httpCaller) watch(id turn.ID, headers ...string) httpReply {
	c.t.Helper()
	return c.call("GET /v1/turns/"+string(id)+"/events", nil, headers...)
}

func (c httpCaller) wait(id turn.ID) turn.Turn {
	c.t.Helper()
	for events := c.watch(id); ; {
		if event := events.event(); event.Type == turn.EventDone {
			return *event.Turn
		}
	}
}

func (c httpCaller) listed(query string) (ids []turn.ID) {
	c.t.Helper()
	for _, listed := range bodyOf[turn.Page](c.call("GET /v1/turns?"+query, nil), http.StatusOK).Turns {
		ids = append(ids, listed.ID)
	}
	return ids
}

func TestHTTPCarriesATurnThroughItsLife(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := w.serve().httpAs(operatorToken)
	const name = "team/a b?é"
	inConversation := "conversation=" + url.QueryEscape(name)
	ask := turn.Request{Model: "stub-cli/m", Conversation: name, Message: "hello"}

	first := api.call("POST /v1/turns?wait=true", "\uFEFF"+dump(ask)+"\r\n", "Idempotency-Key", "k").turn(http.StatusOK)
	if first.Text != "echo: hello" || api.get(first.ID).Text != first.Text {
		t.Fatalf("got %s", dump(first))
	}
	again := api.call("POST /v1/turns", ask, "Idempotency-Key", "k")
	if again.turn(http.StatusAccepted).ID != first.ID || again.Header.Get("Location") != "/v1/turns/"+string(first.ID) {
		t.Errorf("the same key led to %s", again.Header.Get("Location"))
	}
	ask.Message = "held GATE:life"
	api.call("POST /v1/turns", ask, "Idempotency-Key", "k").refused(http.StatusConflict, "another body")

	held := api.submit(ask)
	w.started("held", 1)
	api.call("POST /v1/turns/"+string(held.ID)+"/cancel", nil).turn(http.StatusOK)
	if ended := api.wait(held.ID); ended.State != turn.Cancelled {
		t.Fatalf("got %s", dump(ended))
	}
	w.open("life")
	replay := bodyOf[turn.Replayed](api.call("POST /v1/turns/"+string(held.ID)+"/replay", object{"model": "serial-cli/m"}), http.StatusOK).Turn
	if ended := api.wait(replay.ID); ended.State != turn.Succeeded || ended.Model != "serial-cli/m" || ended.ReplayOf != held.ID {
		t.Fatalf("got %s", dump(ended))
	}

	page := bodyOf[turn.Page](api.call("GET /v1/turns?limit=2&"+inConversation, nil), http.StatusOK)
	if rest := api.listed(inConversation + "&cursor=" + page.Next); len(page.Turns) != 2 || !slices.Equal(rest, []turn.ID{first.ID}) {
		t.Errorf("listed %s and then %v", dump(page), rest)
	}
	if ids := api.listed("state=cancelled"); !slices.Equal(ids, []turn.ID{held.ID}) {
		t.Errorf("the cancelled turns are %v", ids)
	}

	conversation := "/v1/conversations/" + url.PathEscape(name)
	api.call("POST "+conversation+"/reset", nil).turn(http.StatusAccepted)
	ask.Message = "blank"
	if api.finish(ask); strings.Contains(w.started("blank", 1).Prompt, "hello") || w.started("blank", 1).Resumed {
		t.Error("the reset left the session in place")
	}
	api.wait(api.call("DELETE "+conversation, nil).turn(http.StatusAccepted).ID)
	api.call("GET /v1/turns/"+string(first.ID), nil).refused(http.StatusNotFound, "no turn")
}

func TestHTTPNeedsATokenAndConfinesItsAccount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	annToken, bobToken := w.grantToken("first"), w.grantToken("second")
	server := w.serve("TURNPIKE_LOG_LEVEL=debug")
	operator, first, second := server.httpAs(operatorToken), server.httpAs(annToken), server.httpAs(bobToken)

	file, err := readOpenAPI()
	must(t, err)
	for path, methods := range file.Paths {
		for method := range methods {
			for _, token := range []string{"", "a-wrong-token"} {
				reply := server.httpAs(token).call(strings.ToUpper(method)+" "+strings.NewReplacer("{", "", "}", "").Replace(path), nil)
				if path == "/healthz" || path == "/readyz" {
					bodyOf[object](reply, http.StatusOK)
				} else {
					reply.refused(http.StatusUnauthorized, "token")
				}
			}
		}
	}

	ask := turn.Request{Model: "stub-cli/m", Conversation: "same", Key: "same", Message: "a secret of first's"}
	anns := first.finish(ask)
	ask.Message = "second's"
	bobs := second.finish(ask)
	if step := w.started("second's", 1); step.Resumed || strings.Contains(step.Prompt, "secret") {
		t.Errorf("second joined first's conversation: %s", dump(step))
	}
	for _, operation := range []string{"GET /v1/turns/ID", "GET /v1/turns/ID/events", "POST /v1/turns/ID/cancel", "POST /v1/turns/ID/replay"} {
		second.call(strings.Replace(operation, "ID", string(anns.ID), 1), nil).refused(http.StatusNotFound, "no turn")
	}
	for _, operation := range []string{
		"GET /v1/turns?account=first", "GET /v1/turns?account=*", "POST /v1/turns?account=first", "DELETE /v1/conversations/same?account=first",
		"GET /v1/status", "GET /metrics", "POST /v1/lanes/stub-cli/pause",
	} {
		second.call(operation, nil).refused(http.StatusForbidden, "operator")
	}
	if own, all := second.listed(""), operator.listed("conversation=same"); !slices.Equal(own, []turn.ID{bobs.ID}) || !slices.Equal(all, []turn.ID{bobs.ID, anns.ID}) {
		t.Errorf("second lists %v, and the operator %v", own, all)
	}
	operator.wait(operator.call("DELETE /v1/conversations/same?account=first", nil).turn(http.StatusAccepted).ID)
	first.call("GET /v1/turns/"+string(anns.ID), nil).refused(http.StatusNotFound, "no turn")
	if operator.get(bobs.ID).Text != "echo: second's" {
		t.Error("the operator cannot read second's turn")
	}
	for _, secret := range []string{operatorToken, annToken, "a-wrong-token", "secret of first"} {
		if strings.Contains(server.stderr.String(), secret) {
			t.Errorf("the log holds %q", secret)
		}
	}
}

func TestHTTPShowsAndSteersTheFleet(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nats := w.external()
	api := w.serve().httpAs(operatorToken)

	if lane := bodyOf[turn.LaneStatus](api.call("POST /v1/lanes/stub-cli/pause", nil), http.StatusOK); !lane.Paused {
		t.Fatalf("got %s", dump(lane))
	}
	eventually(t, "the status to show the pause and the worker", func() bool {
		status := bodyOf[turn.Status](api.call("GET /v1/status", nil), http.StatusOK)
		return len(status.Workers) == 1 && slices.ContainsFunc(status.Lanes, func(lane turn.LaneStatus) bool { return lane.Paused })
	})
	waiting := api.submit(turn.Request{Model: "stub-cli/m", Message: "hi"})
	if event := api.watch(waiting.ID).event(); event.Type != turn.EventStatus || !strings.Contains(event.Text, "paused") {
		t.Errorf("got %s", dump(event))
	}
	bodyOf[turn.LaneStatus](api.call("POST /v1/lanes/stub-cli/resume", nil), http.StatusOK)
	api.wait(waiting.ID)

	if metrics := api.call("GET /metrics", nil).text(http.StatusOK); !strings.Contains(metrics, "\nturnpike_") {
		t.Errorf("got the metrics %.300s", metrics)
	}
	if file, _ := os.ReadFile(openAPIPath); api.call("GET /openapi.yaml", nil).text(http.StatusOK) != string(file) {
		t.Error("another OpenAPI file is served")
	}

	nats.kill()
	eventually(t, "readiness to end", func() bool { return api.call("GET /readyz", nil).StatusCode != http.StatusOK })
	api.call("GET /readyz", nil).refused(http.StatusServiceUnavailable, "NATS")
	api.call("POST /v1/chat/completions", chatBody("stub-cli/m", "hi")).refused(http.StatusServiceUnavailable, "NATS")
	api.call("GET /healthz", nil).text(http.StatusOK)
}

func TestHTTPRefusesBadInputAndStoresNothing(t *testing.T) {
	t.Parallel()
	api := newWorld(t).serve(
		"TURNPIKE_MAX_MESSAGE_BYTES=100", "TURNPIKE_MAX_SYSTEM_BYTES=100", "TURNPIKE_MAX_HISTORY_BYTES=100", "TURNPIKE_MAX_IMAGE_BYTES=100",
	).httpAs(operatorToken)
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
		{submit, `{"message":"hi"} {}`, 400, "more follows the first value"},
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
		{"POST /v1/responses", `{}`, 404, "Chat Completions"},
		{"POST /chat/completions", `{}`, 404, "ends in /v1"},
		{"GET /v1/models/nope", nil, 404, "nope"},

		{complete, `{"messages":`, 400, "not valid JSON"},
		{complete, `{"model":"stub-cli/m"}`, 400, "messages must end with a user message"},
		{complete, chatBody("stub-cli/m", "hi", "Well,"), 400, "assistant message"},
		{complete, chatBody("gpt-4o", "hi"), 404, "gpt-4o"},
		{complete, chatBody("agent:nope", "hi"), 400, "nope"},
		{complete, chatBody("stub-cli/m", long, "a", "hi"), 413, "TURNPIKE_MAX_HISTORY_BYTES"},
		{complete, with(`"padding":"` + strings.Repeat("x", 1100<<10) + `"`), 413, "the body is larger"},
		{complete, with(`"stream":true,"n":2`), 400, "n must be 1"},
		{complete, with(`"stream":"yes"`), 400, "stream must be true or false"},
		{complete, with(`"tool_choice":"required"`), 400, "tool_choice"},
		{complete, with(`"tool_choice":{"type":"function","function":{"name":"f"}}`), 400, "tool_choice"},
		{complete, with(`"function_call":{"name":"f"}`), 400, "function_call"},
		{complete, with(`"response_format":{"type":"json_object"}`), 400, "response_format"},
		{complete, with(`"logprobs":true`), 400, "logprobs"},
		{complete, with(`"modalities":["audio"]`), 400, "modalities"},
		{complete, with(`"reasoning_effort":"huge"`), 400, "reasoning_effort"},
		{complete, `{"messages":[{"role":"robot","content":"hi"}]}`, 400, "robot"},
		{complete, saying(`7`), 400, "content must be a string"},
		{complete, saying(`[{"type":"input_audio"}]`), 400, "input_audio"},
		{complete, image(api.url + "/assets/logo.svg"), 400, "remote image_url"},
		{complete, image("data:image/png;base64,?"), 400, "not base64"},
		{complete, image("data:image/png;base64,aGk="), 400, "send a PNG"},
	} {
		api.call(test.operation, test.body).refused(test.status, test.cause)
	}
	if stored := api.listed(""); len(stored) > 0 {
		t.Errorf("stored %v", stored)
	}
}

func TestHTTPExamplesOfTheManualRun(t *testing.T) {
	t.Parallel()
	server := newWorld(t).serve()
	for page, wanted := range map[string][]string{
		"http.md":      {`"state":"succeeded"`, "event: done", `"more":false`, `"preview":"(forget)"`},
		"frontends.md": {`"finish_reason":"stop"`, "data: [DONE]"},
	} {
		text, err := os.ReadFile("../docs/" + page)
		must(t, err)
		var script string
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			script += block[1]
		}
		shell := exec.CommandContext(within(t), "sh", "-ec", script)
		shell.Env = []string{"PATH=" + os.Getenv("PATH"), "URL=" + server.url, "TOKEN=" + operatorToken}
		printed, err := shell.CombinedOutput()
		if err != nil || slices.ContainsFunc(wanted, func(text string) bool { return !strings.Contains(string(printed), text) }) {
			t.Errorf("the examples of %s ended with %v, and printed:\n%s", page, err, printed)
		}
	}
}
