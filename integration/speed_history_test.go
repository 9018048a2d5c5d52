package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// instantAPI is a model of the API provider that addInstantAPI adds.
const instantAPI = "instant-api/m"

// addInstantAPI adds an API provider that decodes no request. It answers "pong", or with a call if it is offered the
// function "look".
func addInstantAPI(b *testing.B, w *world) {
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		var body strings.Builder
		_, _ = io.Copy(&body, request.Body) // A broken request shows as a failed turn.
		choice := `{"delta":{"content":"pong"},"finish_reason":"stop"}`
		if strings.Contains(body.String(), `"name":"look"`) {
			call := fmt.Sprintf(`{"id":"call_%d","function":{"name":"look","arguments":"{}"}}`, body.Len())
			choice = `{"delta":{"tool_calls":[` + call + `]},"finish_reason":"tool_calls"}`
		}
		fmt.Fprintf(reply, "data: {\"choices\":[%s]}\n\ndata: [DONE]\n\n", choice)
	}))
	b.Cleanup(server.Close)
	w.config.Set("models.providers.instant-api", object{"api": "openai-completions", "baseUrl": server.URL})
}

// remark returns about size bytes of text as people write it, with line breaks, quotes and letters beyond ASCII.
func remark(number, size int) string {
	line := fmt.Sprintf("Punkt %d: \"größer\" is <not> the same as larger, said the café's owner.\n", number)
	return strings.Repeat(line, max(size/len(line), 1))
}

// timings gathers latencies by the name of their figure.
type timings map[string][]time.Duration

func (t timings) time(name string, do func()) {
	began := time.Now()
	do()
	t[name] = append(t[name], time.Since(began))
}

func (t timings) medians() figures {
	middle := figures{}
	for name, latencies := range t {
		middle[name+"-ms"] = bench.Sample{Latencies: latencies}.Millis(0.5)
	}
	return middle
}

// BenchmarkProviderChange times the first turn on another provider. The shorter the messages, the more turns a prelude
// holds, so "hi" is the worst case. The later figures each follow a restart, which empties every cache. An API provider
// is sent all the turns, and not just a prelude.
func BenchmarkProviderChange(b *testing.B) {
	const turns = 5000
	compareBuilds(b, 1, func(b *testing.B, w *world) figures {
		for _, provider := range []string{"second-cli", "third-cli"} {
			w.config.Backends[provider] = w.config.Backends["instant-cli"]
		}
		addInstantAPI(b, w)
		serve, api := w.serve(), w.asOperator()
		for range turns {
			api.Ask(chatting(0))
		}
		changeTo := func(model string) float64 {
			api.Ask(turn.Request{Model: model, Message: "hi"})
			request := chatting(0)
			request.Model = model
			return millisOf(func() { check.Equal(b, api.Ask(request).Model, model) })
		}
		measured := figures{"ms": changeTo("second-cli/m")}
		for unit, model := range map[string]string{"after-restart-ms": "third-cli/m", "to-api-ms": instantAPI} {
			serve.stop()
			serve, api = w.serve(), w.asOperator()
			measured[unit] = changeTo(model)
		}
		return measured
	})
}

// BenchmarkForks times the first and the second turn of a fork, by the length of the conversation that it copies.
func BenchmarkForks(b *testing.B) {
	w := speedWorld(b)
	w.programs = currentPrograms(b)
	w.serve()
	api, took := w.asOperator(), timings{}
	for length := 1; length <= 1000; length++ {
		last := api.Ask(turn.Request{Conversation: "source", Model: instant, Message: remark(length, 400)})
		if length != 10 && length != 100 && length != 1000 {
			continue
		}
		for number := range 7 {
			request := turn.Request{
				Conversation: fmt.Sprint(length, "-", number), Model: instant, Message: "hi", Fork: last.ID,
			}
			took.time(fmt.Sprint("fork-of-", length), func() { api.Ask(request) })
			request.Fork = ""
			took.time(fmt.Sprint("next-turn-of-", length), func() { api.Ask(request) })
		}
	}
	took.medians().report(b)
}
