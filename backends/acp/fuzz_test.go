package acp_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/turn"
)

func FuzzEveryQuestionIsAnsweredAndNoCallEndsUnstarted(f *testing.F) {
	const update = `{"method": "session/update", "params": {"sessionId": "s", "update": {"sessionUpdate": `
	f.Add(update + `"tool_call", "toolCallId": "1", "kind": "edit", "content": [{"type": "diff", "newText": "a"}]}}}
{"id": 1, "method": "session/request_permission", "params": {"sessionId": "s", "toolCall": {"toolCallId": "1"}}}
` + update + `"tool_call_update", "toolCallId": "1", "status": "failed", "locations": 7}}}
` + update + `"agent_message_chunk", "content": {"text": "hi"}, "_meta": {"usage": {"inputTokens": 1}}}}}`)
	f.Fuzz(func(t *testing.T, output string) {
		open := map[string]bool{}
		stream := backends.NewStream(backends.StreamOptions{Abort: func(error) {}, Emit: func(event turn.Event) {
			if tool := event.Tool; tool != nil {
				if tool.Status != turn.ToolStarted && !open[tool.ID] {
					t.Errorf("%+v has not started", tool)
				}
				open[tool.ID] = tool.Status == turn.ToolStarted
			}
		}})
		defer stream.Close()
		answer := acp.NewAnswer("s", backends.Setup{Policy: backends.PolicyDeny}, stream, acp.Dialect{})
		for line := range strings.Lines(output) {
			message := jsonrpc.Parse([]byte(line))
			reply, err := answer.Feed(t.Context(), message, nil)
			if err != nil || message.Method == "session/request_permission" && reply == nil {
				t.Errorf("%s gave %v, %v", line, reply, err)
			}
		}
		answer.End(acp.Ending{}, true)
	})
}
