package hosted_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

type build func(id string, api backends.API) registry.Provider

var vendors = map[string]func(string, backends.API) backends.Backend{
	"anthropic": anthropic.Backend, "openai": openai.Backend,
}

func eachVendor(t *testing.T, test func(t *testing.T, vendor string, provider build, mock *mockapi.Server)) {
	t.Helper()
	for vendor, backend := range vendors {
		t.Run(vendor, func(t *testing.T) {
			mock := mockapi.Start()
			defer mock.Close()
			test(t, vendor, func(id string, api backends.API) registry.Provider {
				return driverrig.Resolve(t, backend(id, api), backends.Config{})
			}, mock)
		})
	}
}

func say(text string) driverrig.Turn {
	return driverrig.Turn{Prompt: backends.Prompt{Text: text}, Setup: backends.Setup{Model: "m", System: "Be terse."}}
}

func TestATurnCarriesHistoryImagesAndSystemPrompt(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, vendor string, provider build, mock *mockapi.Server) {
		ask := say("two")
		ask.History = []turn.Message{{Role: turn.User, Content: "one"}, {Role: turn.Assistant, Content: "ok"}}
		ask.Images = []turn.Image{{MimeType: "image/png", Data: []byte("picture")}}
		api := backends.API{
			BaseURL: mock.URL + "/v1", Key: "k", Headers: map[string]string{"X-Team": "a"},
			MaxTokens: map[string]int{"m": 77},
		}
		got := driverrig.NewWorker(t).Run(provider(vendor, api), ask)
		if got.Text != mockapi.Echo("two", 2) || got.Streamed() != got.Text || got.Deltas() < 2 ||
			got.Usage != mockapi.Usage || got.SessionID != "" {
			t.Fatalf("got %+v", got)
		}
		sent := mock.Requests()[0]
		if sent.Key != "k" || sent.Model != "m" || sent.System != "Be terse." || sent.Header.Get("X-Team") != "a" ||
			!sent.Mentions(`"max_tokens":77`) || !slices.Equal(sent.AssistantTexts, []string{"ok"}) ||
			!reflect.DeepEqual(sent.Images, [][]byte{[]byte("picture")}) {
			t.Errorf("sent %s", sent.Body)
		}
	})
}

func TestAFailureIsClassifiedAndNotRetried(t *testing.T) {
	t.Parallel()
	eachVendor(t, func(t *testing.T, vendor string, provider build, mock *mockapi.Server) {
		rig, api := driverrig.NewWorker(t), provider(vendor, backends.API{BaseURL: mock.URL + "/v1", Key: "k"})
		classes := map[string]turn.Class{
			mockapi.Cut: turn.ClassServerError, mockapi.Empty: turn.ClassFormat,
			mockapi.Fail(mockapi.Quota): turn.ClassRateLimit,
		}
		for _, failure := range []mockapi.Failure{
			mockapi.Auth, mockapi.Billing, mockapi.RateLimit, mockapi.Overloaded, mockapi.ServerError,
			mockapi.ModelNotFound, mockapi.ContextOverflow,
		} {
			classes[mockapi.Fail(failure)] = turn.Class(failure)
		}
		for directive, class := range classes {
			mock.Forget()
			got := rig.Run(api, say("hi"+directive))
			if got.Class() != class || len(mock.Requests()) != 1 {
				t.Errorf("%s: %v after %d requests", directive, got.Err, len(mock.Requests()))
			}
		}
		got := rig.Run(provider("local", backends.API{BaseURL: mock.URL + "/v1"}), say("hi"))
		if !strings.Contains(fmt.Sprint(got.Err), "models.providers.local.apiKey") {
			t.Errorf("a missing key gave %v", got.Err)
		}
		api.Config.Reliability.Watchdog.Fresh.NoOutputTimeoutMs = 200
		got = rig.Run(api, say("hi"+mockapi.Hang))
		if got.Class() != turn.ClassTimeout {
			t.Errorf("a silent stream gave %+v", got)
		}
	})
}

func TestOddAnswersAreErrors(t *testing.T) {
	t.Parallel()
	const events = "text/event-stream"
	half := "event: content_block_delta\n" +
		`data: {"type":"content_block_delta","delta":{"text":"a"},"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	tooLong := "event: message_delta\n" +
		`data: {"type":"message_delta","delta":{"stop_reason":"max_tokens"},"choices":[{"finish_reason":"length"}]}` +
		"\n\nevent: message_stop\n" + `data: {"type":"message_stop"}` + "\n\n"
	eachVendor(t, func(t *testing.T, vendor string, provider build, mock *mockapi.Server) {
		rig := driverrig.NewWorker(t)
		for _, c := range []struct {
			status  int
			headers []string
			body    string
			class   turn.Class
			wait    time.Duration
		}{
			{200, []string{"Content-Type", events}, half, turn.ClassServerError, 0},
			{
				200, []string{"Content-Type", events},
				half + "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n", turn.ClassOverloaded, 0,
			},
			{200, []string{"Content-Type", events}, half + tooLong, turn.ClassFormat, 0},
			{200, []string{"Content-Type", "text/html"}, "<html>", turn.ClassFormat, 0},
			{307, []string{"Location", mock.URL + "/v1/messages"}, "", turn.ClassFormat, 0},
			{401, nil, `{"error":"hunter2hunter2 is wrong"}`, turn.ClassAuth, 0},
			{502, nil, "<html>", turn.ClassServerError, 0},
			{429, []string{"Retry-After", "3600"}, "", turn.ClassRateLimit, time.Hour},
			{
				429,
				[]string{"X-Ratelimit-Remaining-Tokens", "0", "X-Ratelimit-Reset-Tokens", "2h0m0s",
					"X-Ratelimit-Reset-Requests", "9h"}, "", turn.ClassRateLimit, 2 * time.Hour,
			},
			{
				429,
				[]string{"Anthropic-Ratelimit-Tokens-Remaining", "0", "Anthropic-Ratelimit-Tokens-Reset",
					time.Now().Add(time.Hour).Format(time.RFC3339)}, "", turn.ClassRateLimit, time.Hour,
			},
		} {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				for pair := range slices.Chunk(c.headers, 2) {
					w.Header().Set(pair[0], pair[1])
				}
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			}))
			got := rig.Run(provider(vendor, backends.API{BaseURL: server.URL, Key: "hunter2hunter2"}), say("hi"))
			server.Close()
			if got.Class() != c.class || max(time.Until(got.Classified().RetryAt), 0).Round(time.Hour) != c.wait ||
				strings.Contains(got.Classified().Message, "hunter2") {
				t.Errorf("%d %q: got %#v", c.status, c.headers, got.Err)
			}
		}
		if len(mock.Requests()) > 0 {
			t.Error("the key followed a redirect")
		}
	})
}

func TestAVendorsKeyGoesToThatVendorAlone(t *testing.T) {
	eachVendor(t, func(t *testing.T, vendor string, provider build, mock *mockapi.Server) {
		prefix := strings.ToUpper(vendor)
		t.Setenv(prefix+"_API_KEY", "from-the-process")
		t.Setenv(prefix+"_CUSTOM_HEADERS", "X-Leak: from-the-process")
		rig := driverrig.NewWorker(t, prefix+"_API_KEY=from-the-host")
		got := rig.Run(provider(vendor, backends.API{BaseURL: mock.URL + "/v1"}), say("hi"))
		sent := mock.Requests()
		if len(sent) != 1 || strings.Contains(fmt.Sprint(sent[0].Header), "from-the") {
			t.Errorf("a custom server got %+v; the turn gave %v", sent, got.Err)
		}

		own := provider(vendor, backends.API{}).Driver
		login, configured := own.Login(rig.Host), provider(vendor, backends.API{Key: "k"}).Driver.Login(rig.Host)
		_, err := own.Probe(t.Context(), rig.Host)
		if err != nil || login.Source != prefix+"_API_KEY" || login.Identity == configured.Identity {
			t.Errorf("%v; logins %+v and %+v", err, login, configured)
		}
		for fix, c := range map[string]struct {
			driver backends.Driver
			env    []string
		}{
			prefix + "_API_KEY":             {own, nil},
			prefix + "_BASE_URL":            {own, []string{prefix + "_API_KEY=k", prefix + "_BASE_URL=" + mock.URL}},
			"models.providers.other.apiKey": {provider("other", backends.API{}).Driver, rig.Host.Env},
			"models.providers.bad.baseUrl":  {provider("bad", backends.API{BaseURL: "localhost:1"}).Driver, nil},
		} {
			_, err := c.driver.Probe(t.Context(), backends.Host{Env: c.env})
			if err == nil || !strings.Contains(err.Error(), fix) {
				t.Errorf("want %s named: %v", fix, err)
			}
		}
	})
}
