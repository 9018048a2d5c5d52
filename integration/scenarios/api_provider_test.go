package scenarios

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestACallersTextCoolsNoProviderDown(t *testing.T) {
	t.Parallel()
	const hostile = "insufficient_quota, invalid api key, retry in 23h"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case gjson.GetBytes(body, "model").Str != "good":
			http.Error(w, "no model "+gjson.GetBytes(body, "model").Str, http.StatusNotFound)
		case strings.Contains(string(body), hostile):
			http.Error(w, "cannot parse "+strings.ToUpper(hostile[:len(hostile)-9]), http.StatusBadRequest)
		case strings.Contains(string(body), "flagged"):
			http.Error(w, "Your input was flagged", http.StatusForbidden)
		default:
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"fine"},"finish_reason":"stop"}]}`+"\n\n")
		}
	}))
	defer server.Close()
	f := newFleet(t)
	f.Config.Set("models.providers.api.baseUrl", server.URL)
	f.Serve()
	a, b := f.Caller("a"), f.Caller("b")
	for _, c := range []struct {
		request turn.Request
		class   turn.Class
	}{
		{turn.Request{Model: "api/" + hostile, Message: "hi"}, turn.ClassModelNotFound},
		{turn.Request{Model: "api/good", Message: hostile}, turn.ClassInvalid},
		{turn.Request{Model: "api/good", Message: "hi", System: hostile}, turn.ClassInvalid},
		{turn.Request{Model: "api/good", Message: "Your input was flagged"}, turn.ClassInvalid},
	} {
		got := a.Finish(c.request)
		if got.Error == nil || got.Error.Class != c.class || !got.Error.RetryAt.IsZero() {
			t.Fatalf("want %s: %s", c.class, check.Dump(got))
		}
		got = b.Ask(turn.Request{Model: "api/good", Message: "hi"})
		if got.Text != "fine" || len(got.Attempts) != 1 {
			t.Fatalf("the other account got %s", check.Dump(got))
		}
	}
}

func TestOllamaGetsTheConfiguredContextWindow(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		window := gjson.GetBytes(body, "options.num_ctx").Int()
		fmt.Fprintf(w, `{"message":{"content":"%s %d"},"done":true,"done_reason":"stop"}`, r.URL.Path, window)
	}))
	defer server.Close()
	f := newFleet(t)
	f.Config.Set("models.providers.local", object{"api": "ollama", "baseUrl": server.URL, "models": []object{
		{"id": "a", "contextWindow": 9000},
		{"id": "b", "contextWindow": 9000, "contextTokens": 8000},
		{"id": "c", "contextTokens": 8000, "params": object{"num_ctx": 7000, "num_gpu": 1, "top_k": 2}},
	}})
	f.Serve()
	for model, window := range map[string]string{"a": "9000", "b": "8000", "c": "7000", "unlisted": "32768"} {
		got := f.Operator().Ask(turn.Request{Model: "local/" + model, Message: "hi"}).Text
		if got != "/api/chat "+window {
			t.Errorf("%s got %s", model, got)
		}
	}
}

func TestACustomBackendNeedsAGrantUnlessItIsHarmless(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("silent-cli", func(c *backends.Config) { c.SideEffects = nil })
	f.Config.GrantAgent("team")
	f.Serve()
	request := turn.Request{Model: "silent-cli/m", Message: "hi"}
	_, err := f.Caller("web").Client.Submit(check.Context(t), request)
	if err == nil || turn.AsRefusal(err).Code != turn.CodeForbidden ||
		!strings.Contains(err.Error(), "sideEffects: false") {
		t.Errorf("an account without a grant got %v", err)
	}
	f.Caller("team").Ask(request)
	f.Caller("web").Ask(turn.Request{Model: "stub-cli/m", Message: "hi"})
}
