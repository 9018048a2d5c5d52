package codex

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/callerserver"
	"github.com/turnpike/turnpike/backends/internal/clidriver"
	"github.com/turnpike/turnpike/turn"
)

const (
	// callerNamespace holds the caller's functions, and so keeps them apart from Codex's own tools.
	callerNamespace = "mcp__" + backends.CallerName
	// noLimit stands for no limit in settings that count bytes, tokens or seconds.
	noLimit = 100_000_000
)

// offerFunctions adds the server of the caller's functions to a thread's servers, if there are any functions.
func (s *session) offerFunctions(servers map[string]mcpServer) error {
	s.offered = s.setup.Functions
	s.uncut = s.uncut || len(s.offered) > 0
	if len(s.offered) == 0 {
		return nil
	}
	if s.caller == nil {
		// Codex runs a call that is not marked as read-only alone. So while one is held open, no tool of its own acts.
		server, err := callerserver.StartSerial(s.plan.Launch.Token, nil)
		if err != nil {
			return clidriver.Unavailable(err)
		}
		s.caller = server
	}
	var fitted []turn.Function
	for _, function := range s.offered {
		fitted = append(fitted, fitFunction(function))
	}
	s.caller.Offer(fitted)
	entry := s.caller.Entry()
	servers[entry.Name] = mcpServer{
		URL: entry.URL, Headers: entry.Headers, Required: true, Approval: "approve",
		CallSeconds: noLimit, SchemaBytes: noLimit,
	}
	return nil
}

// offersCurrentFunctions reports whether the thread has the functions of the current setup.
func (s *session) offersCurrentFunctions() bool {
	return slices.EqualFunc(s.offered, s.setup.Functions, func(a, b turn.Function) bool {
		return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Parameters, b.Parameters)
	})
}

// openCalls returns the calls that have no output, each with a callerID.
func (r *rollout) openCalls() (open []recordedCall) {
	uses := map[string]int{}
	for _, call := range r.calls {
		if call.answered {
			continue
		}
		call.callerID = call.id
		if uses[call.id]++; uses[call.id] > 1 {
			call.callerID = fmt.Sprintf("%s_%d", call.id, uses[call.id])
		}
		open = append(open, call)
	}
	return open
}

// forCaller returns those of the calls that the caller is to run. Codex itself answers a call of a name that is not
// offered, and one whose arguments are not an object.
func forCaller(calls []recordedCall, functions []turn.Function) (batch []turn.ToolCall) {
	for _, call := range calls {
		arguments := strings.TrimSpace(call.arguments)
		if arguments == "" {
			arguments = "{}"
		}
		offered := slices.ContainsFunc(functions, func(f turn.Function) bool { return f.Name == call.name })
		if call.namespace == callerNamespace && offered && arguments[0] == '{' && json.Valid([]byte(arguments)) {
			batch = append(batch, turn.ToolCall{ID: call.callerID, Name: call.name, Arguments: []byte(arguments)})
		}
	}
	return batch
}

// lastExchange reads the session's file from the user's last message on. It also returns that message's record.
func (s *session) lastExchange() (record rollout, message gjson.Result) {
	data, _ := os.ReadFile(s.journal.Path) // Without a file there is no call to answer.
	start := len(data)
	for start > 0 && !message.Exists() {
		end := start
		start = bytes.LastIndexByte(data[:end-1], '\n') + 1
		if item := gjson.GetBytes(data[start:end], "payload.item"); item.Get("type").Str == "UserMessage" {
			message = item
		}
	}
	record.add(data[start:])
	return record, message
}

// injectResults answers the calls with which an idle thread ends: the caller's with the results, and those of Codex's
// own tools that were waiting behind them with a note.
func (s *session) injectResults(ctx context.Context, record rollout, results []backends.CallResult) error {
	unused := map[string]turn.ToolResult{}
	for _, result := range results {
		unused[result.ID] = result.ToolResult
	}
	var items []table
	for _, call := range record.openCalls() {
		output := backends.NotRun
		if result, given := unused[call.callerID]; given {
			output = backends.ResultText(result)
			delete(unused, call.callerID)
		} else if call.ran {
			output = "This call ran, but its output was lost."
		}
		item := table{"type": call.kind + "_output", "call_id": call.id, "output": output}
		if call.kind == "tool_search_call" {
			item = table{
				"type": "tool_search_output", "call_id": call.id, "status": "completed", "execution": "client",
				"tools": []table{},
			}
		}
		items = append(items, item)
	}
	// Codex would drop a result that has no call, and say nothing.
	for id := range unused {
		return clihome.Lost("session %s does not end with the call %.80q", s.thread, id)
	}
	return s.call(ctx, "thread/inject_items", table{"threadId": s.thread, "items": items}, nil)
}
