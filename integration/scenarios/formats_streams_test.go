package scenarios

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestEveryFormatShowsToolsAsReasoning(t *testing.T) {
	t.Parallel()
	reading := testfleet.Scripted("reading", backends.Traits{},
		func(_ context.Context, run testfleet.Run) (backends.Result, error) {
			run.Stream.Delta("Let me look.")
			call := turn.Tool{ID: "1", Name: "Read", Status: turn.ToolStarted, Input: "notes.md"}
			run.Stream.Tool(call)
			call.Status, call.Output = turn.ToolCompleted, "</details>\n![](picture)"
			run.Stream.Tool(call)
			run.Stream.Message()
			run.Stream.Delta("It is short.")
			return backends.Result{Text: "It is short."}, nil
		})
	api := asOperator(t, testfleet.New(t, testfleet.Options{HTTP: true, Backends: []backends.Backend{reading}}).Serve())
	for _, format := range formats {
		body := format.body("reading/m", `"stream":true`, userSays("hi"))
		events := readEvents(t, api.Call(format.operation, body), "")
		check.Equal(t, joinAt(events, format.deltaPath), "Let me look.\n\nIt is short.")
		check.Equal(t, joinAt(events, format.reasoningDeltaPath), "Tool call started:\n\n    Read\n    notes.md\n\n"+
			"Tool call completed:\n\n    Read\n    <\u2060/details>\n    ![](picture)\n\n")
	}
}

func TestEveryFormatRepeatsHangsUpAndFailsAlike(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	for name, format := range formats {
		send := func(fields, text string, headers ...string) httpcaller.Reply {
			return api.Call(format.operation, format.body("stub-cli/m", fields, userSays(text)), headers...)
		}
		keyed := readAnswer(send("", name, httpcaller.IdempotencyKey, name)).turn
		check.Equal(t, readAnswer(send("", name, httpcaller.IdempotencyKey, name)).turn, keyed)
		send(format.tools, name, httpcaller.IdempotencyKey, name).Refused(http.StatusConflict, string(keyed))
		tried := readAnswer(send("", name, httpcaller.RetryCount, "0")).turn
		check.Equal(t, readAnswer(send("", name, httpcaller.RetryCount, "1")).turn, tried)

		left := send(`"stream":true`, "GATE:never")
		left.HangUp()
		check.Equal(t, api.Wait(left.TurnID()).State, turn.Cancelled)

		late := send(`"stream":true`, "GATE:"+name+" FAIL:busy")
		f.Stub.Open(name)
		check.Equal(t, joinAt(readEvents(t, late, ""), "error.code"), string(turn.ClassOverloaded))
	}
}

func TestAStreamNamesWhatItsFallbackIgnores(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	addMockProvider(t, f)
	f.Config.SetModels(apiModel, "stub-cli/m")
	api := asOperator(t, f.Serve())
	for _, format := range formats {
		// The gate keeps the fallback running until the header has come.
		asked := userSays("GATE:never" + mockapi.Fail(mockapi.ModelNotFound))
		reply := api.Call(format.operation, format.body(apiModel, format.tools+`,"top_p":0.5,"stream":true`, asked))
		check.Equal(t, reply.Header.Get("X-Turnpike-Ignored"), "tools, top_p")
		reply.HangUp()
	}
}

func TestAnthropicsClientsGetTheirOwnShapes(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.SetModels("stub-cli/m")
	token := f.Config.GrantToken("webui")
	api := httpcaller.New(t, f.Serve().URL, "")
	messages := formats["messages"]
	send := func(key, model, text string) httpcaller.Reply {
		return api.Call(messages.operation, messages.body(model, "", userSays(text)), "X-Api-Key", key)
	}
	check.Equal(t, readAnswer(send(token, "stub-cli/m", "hi")).turn.Account(), "webui")
	for kind, reply := range map[string]struct {
		httpcaller.Reply
		status int
	}{
		"authentication_error":  {send("wrong", "stub-cli/m", "hi"), http.StatusUnauthorized},
		"not_found_error":       {send(token, "claude-nothing", "hi"), http.StatusNotFound},
		"invalid_request_error": {send(token, "stub-cli/m", "FAIL:full"), http.StatusBadRequest},
		"overloaded_error":      {send(token, "stub-cli/m", "FAIL:busy"), 529},
	} {
		check.Equal(t, gjson.Get(reply.Text(reply.status), "[type,error.type]").Raw, `["error","`+kind+`"]`)
	}
	lost := messages.body("stub-cli/m", `"thread":{"type":"continue","previous_message_id":"msg_gone"}`, userSays("hi"))
	refusal := api.Call(messages.operation, lost, "X-Api-Key", token).Text(http.StatusNotFound)
	check.Equal(t, gjson.Get(refusal, "error.details.error_code").Str, "thread_not_found")
	api.Call("POST /v1/messages/count_tokens", "{}", "X-Api-Key", token).Refused(http.StatusNotFound, "cannot count")
	models := readAnswer(api.Call("GET /v1/models?limit=1", nil, "X-Api-Key", token, "Anthropic-Version", "2023-06-01"))
	check.Equal(t, models.Get("[data.0.type,last_id,has_more]").Raw, `["model","stub-cli/m",true]`)
}

func TestOnlyListedOriginsMayCallFromABrowser(t *testing.T) {
	t.Parallel()
	const page, allowed = "https://chat.example.com", "Access-Control-Allow-Origin"
	f := newFleet(t)
	closed := httpcaller.New(t, f.Dispatcher().URL, "")
	open := httpcaller.New(t, f.Dispatcher(func(s *settings.Settings) { s.HTTPOrigins = []string{page} }).URL, "")
	const sent = "anthropic-version,authorization,content-type,x-api-key,x-stainless-lang"
	preflight := func(api httpcaller.Caller, origin string) http.Header {
		return api.Call("OPTIONS /v1/messages", nil, "Origin", origin,
			"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", sent).Header
	}
	check.Equal(t, preflight(open, page).Get(allowed), page)
	check.Equal(t, preflight(open, page).Get("Access-Control-Allow-Headers"), sent)
	check.Equal(t, preflight(open, page+".example.org").Get(allowed), "")
	check.Equal(t, preflight(closed, page).Get(allowed), "")

	refused := open.Call("GET /v1/models", nil, "Origin", page)
	refused.Refused(http.StatusUnauthorized, "Bearer")
	exposed := refused.Header.Get("Access-Control-Expose-Headers")
	if refused.Header.Get(allowed) != page || !strings.Contains(exposed, "X-Turnpike-Ignored") {
		t.Errorf("an error has the headers %v", refused.Header)
	}
}
