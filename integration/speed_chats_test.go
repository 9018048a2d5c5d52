package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// BenchmarkChatAgainstTurns compares /v1/chat/completions with /v1/turns. As in the comparison with OpenClaw, each
// request is one message that starts a new conversation. The two take turns, so that both see the same machine.
func BenchmarkChatAgainstTurns(b *testing.B) {
	const spells = 4
	endpoints := []struct{ name, path, body string }{
		{"turns", "/v1/turns?wait=true", `{"model":%q,"user":"u%d","message":"hi"}`},
		{"chat", "/v1/chat/completions", `{"model":%q,"user":"u%d","messages":[{"role":"user","content":"hi"}]}`},
	}
	compareBuilds(b, 2, func(b *testing.B, w *world) figures {
		serve, measured := w.serve(), figures{}
		web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: bench.Conversations}}
		defer web.CloseIdleConnections()
		for range spells {
			for _, endpoint := range endpoints {
				body := endpoint.body
				if w.earlier && endpoint.name == "turns" {
					body = strings.Replace(body, `"user":"u%d"`, `"metadata":%d`, 1) // The first release has no user.
				}
				post := func(ctx context.Context, caller int) error {
					return postForPong(ctx, web, serve.url+endpoint.path, fmt.Sprintf(body, instant, caller))
				}
				many, err := bench.Load(b.Context(), bench.Conversations, *loadLength/spells/2, post)
				check.Must(b, err)
				one, err := bench.Load(b.Context(), 1, time.Second/spells, post)
				check.Must(b, err)
				measured[endpoint.name+"/s"] += many.Rate() / spells
				measured[endpoint.name+"-p50-ms"] += one.Millis(0.5) / spells
			}
		}
		measured["chat/turns"] = measured["chat/s"] / measured["turns/s"]
		return measured
	})
}

func postForPong(ctx context.Context, web *http.Client, url, body string) error {
	request := check.Value(http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+testfleet.OperatorToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(reply), "pong") {
		err = fmt.Errorf("%s: %d %.300s", url, response.StatusCode, reply)
	}
	return err
}

// chatFormat is what the benchmarks must know of a chat endpoint's wire format.
type chatFormat struct {
	name, path string
	// messages is the request's field for the chat, and callID the path of a call's id in a reply.
	messages, callID string
	tool             func(function turn.Function) object
	// round returns the messages of a call of "look" and of its result.
	round func(id, result string) []object
}

var chatFormats = []chatFormat{
	{
		name: "completions", path: "/v1/chat/completions", messages: "messages",
		callID: "choices.0.message.tool_calls.0.id",
		tool:   func(function turn.Function) object { return object{"type": "function", "function": function} },
		round: func(id, result string) []object {
			call := object{"id": id, "type": "function", "function": object{"name": "look", "arguments": "{}"}}
			return []object{
				{"role": "assistant", "tool_calls": []object{call}},
				{"role": "tool", "tool_call_id": id, "content": result},
			}
		},
	},
	{
		name: "responses", path: "/v1/responses", messages: "input", callID: "output.0.call_id",
		tool: func(f turn.Function) object {
			return object{"type": "function", "name": f.Name, "description": f.Description, "parameters": f.Parameters}
		},
		round: func(id, result string) []object {
			return []object{
				{"type": "function_call", "call_id": id, "name": "look", "arguments": "{}"},
				{"type": "function_call_output", "call_id": id, "output": result},
			}
		},
	},
	{
		name: "messages", path: "/v1/messages", messages: "messages", callID: "content.0.id",
		tool: func(f turn.Function) object {
			return object{"name": f.Name, "description": f.Description, "input_schema": f.Parameters}
		},
		round: func(id, result string) []object {
			call := object{"type": "tool_use", "id": id, "name": "look", "input": object{}}
			return []object{
				{"role": "assistant", "content": []object{call}},
				{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": id, "content": result}}},
			}
		},
	},
}

// BenchmarkLongChats times a further turn of a chat that is sent whole, with messages of 500 bytes. A CLI has the chat
// in its session, and an API provider is sent all of it each time.
func BenchmarkLongChats(b *testing.B) {
	for _, format := range chatFormats {
		b.Run(format.name, func(b *testing.B) {
			w := speedWorld(b)
			w.programs = currentPrograms(b)
			addInstantAPI(b, w)
			serve, took := w.serve(), timings{}
			for kind, model := range map[string]string{"cli": instant, "api": instantAPI} {
				for _, length := range []int{10, 1000} {
					var chat []object
					for number := range length {
						role := []turn.Role{turn.User, turn.Assistant}[number%2]
						chat = append(chat, object{"role": role, "content": kind + remark(number, 500)})
					}
					for number := range 21 {
						chat = append(chat, object{"role": turn.User, "content": remark(number, 100)})
						body := check.Value(json.Marshal(object{"model": model, format.messages: chat}))
						took.time(fmt.Sprint(kind, "-", length), func() {
							serve.exchange(http.MethodPost, format.path, body)
						})
						chat = append(chat, object{"role": turn.Assistant, "content": "pong"})
					}
				}
			}
			took.medians().report(b)
		})
	}
}

// loopStep sends one request of a tool loop, and returns the id of the call that answers it. The first request has no
// call to bring a result for. A step passes the part of it that is to be timed to timed.
type loopStep func(callID, result string, timed func(func())) (nextID string)

// BenchmarkLongToolLoop compares round 50 of a tool loop with round 1, with 20 functions on offer and results of 2 KB.
// The model is an API provider's, which is sent the whole loop in each round.
func BenchmarkLongToolLoop(b *testing.B) {
	w := speedWorld(b)
	w.programs = currentPrograms(b)
	addInstantAPI(b, w)
	serve, api := w.serve(), w.asOperator()
	functions := make([]turn.Function, 20)
	for index := range functions {
		functions[index] = turn.Function{
			Name: "look" + strings.Repeat("s", index), Description: remark(index, 200),
			Parameters: fmt.Appendf(nil, `{"type":"object","properties":{"p%d":{"type":"string"}}}`, index),
		}
	}
	measure := func(name string, start func(question string) loopStep) {
		b.Run(name, func(b *testing.B) {
			took := timings{}
			for loop := range 9 {
				timeRounds(took, start(fmt.Sprint(name, " ", loop)))
			}
			firstAndLastRound(took).report(b)
		})
	}
	measure("nats", nativeLoop(instantAPI, functions, func(request turn.Request) string {
		return api.Ask(request).ToolCalls[0].ID
	}))
	measure("turns", nativeLoop(instantAPI, functions, func(request turn.Request) string {
		reply := serve.exchange(http.MethodPost, "/v1/turns?wait=true", check.Value(json.Marshal(request)))
		return gjson.GetBytes(reply, "toolCalls.0.id").Str
	}))
	for _, format := range chatFormats {
		measure(format.name, format.loop(serve, functions))
	}
}

// BenchmarkLongToolLoopOnCLI is BenchmarkLongToolLoop over NATS, on a warm Claude Code and a mock of its API. The
// figures include what those two spend on the growing history.
func BenchmarkLongToolLoopOnCLI(b *testing.B) {
	w := speedWorld(b)
	w.programs = currentPrograms(b)
	mock, cli := w.mock(), realcli.Claude
	w.serve(append(w.login("user", mock, cli, "key").Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
	api, took := w.asOperator(), timings{}
	start := nativeLoop(modelOf(cli), []turn.Function{{Name: "look"}}, func(request turn.Request) string {
		defer mock.Forget()
		return api.Ask(request).ToolCalls[0].ID
	})
	for loop := range 5 {
		timeRounds(took, start(fmt.Sprint(loop, mockapi.Call("look", "{}"), mockapi.Rounds(loopRounds+1))))
	}
	firstAndLastRound(took).report(b)
}

const loopRounds = 50

// timeRounds runs one loop. Its round 0 is the question.
func timeRounds(took timings, step loopStep) {
	id := ""
	for round := range loopRounds + 1 {
		id = step(id, remark(round, 2000), func(do func()) { took.time(fmt.Sprint("round-", round), do) })
	}
}

func firstAndLastRound(took timings) figures {
	all := took.medians()
	first, last := all["round-1-ms"], all["round-50-ms"]
	return figures{"round-1-ms": first, "round-50-ms": last, "ratio": last / first}
}

func nativeLoop(
	model string, functions []turn.Function, ask func(turn.Request) (callID string),
) func(question string) loopStep {
	return func(question string) loopStep {
		return func(callID, result string, timed func(func())) (nextID string) {
			request := turn.Request{Conversation: question, Model: model, Tools: functions, Message: question}
			if callID != "" {
				request.Message, request.ToolResults = "", []turn.ToolResult{{ID: callID, Content: result}}
			}
			timed(func() { nextID = ask(request) })
			return nextID
		}
	}
}

func (f chatFormat) loop(serve *process, functions []turn.Function) func(question string) loopStep {
	var tools []object
	for _, function := range functions {
		tools = append(tools, f.tool(function))
	}
	return func(question string) loopStep {
		chat := []object{{"role": turn.User, "content": question}}
		return func(callID, result string, timed func(func())) string {
			if callID != "" {
				chat = append(chat, f.round(callID, result)...)
			}
			body := check.Value(json.Marshal(object{"model": instantAPI, "tools": tools, f.messages: chat}))
			var reply []byte
			timed(func() { reply = serve.exchange(http.MethodPost, f.path, body) })
			nextID := gjson.GetBytes(reply, f.callID).Str
			if nextID == "" {
				serve.w.t.Fatalf("the reply has no call: %s", reply)
			}
			return nextID
		}
	}
}
