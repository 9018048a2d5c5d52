package anthropic

import (
	"net/url"
	"testing"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/formattest"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

const everyBlock = `{"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}],
	"thinking":{"type":"enabled","budget_tokens":8000},"max_tokens":9,"tools":[{"name":"f","strict":true}],
	"tool_choice":{"type":"any","disable_parallel_tool_use":true},"messages":[
	{"role":"user","content":[{"type":"text","text":"Look"},
		{"type":"document","title":"a","source":{"type":"text","data":"hi"}},
		{"type":"document","source":{"type":"content","content":"ho"}}]},
	{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"s"},
		{"type":"tool_use","id":"1","name":"f","input":{}}]},
	{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","is_error":true,"content":"no"},
		{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA=="}}]}]}`

func TestEveryBlockGetsTheSharedForm(t *testing.T) {
	t.Parallel()
	got, err := parse([]byte(everyBlock))
	check.Must(t, err)
	files := []chat.File{
		{Name: "a", MimeType: "text/plain", Data: "hi", Plain: true}, {MimeType: "text/plain", Data: "ho", Plain: true},
	}
	check.Equal(t, got.Request.Messages, []chat.Message{
		{Role: chat.System, Text: "Be brief."},
		{Role: turn.User, Text: "Look", Files: files},
		{Role: turn.Assistant, Calls: []turn.ToolCall{{ID: "1", Name: "f", Arguments: []byte("{}")}}},
		{Role: turn.Assistant},
		{Role: turn.User, Results: []turn.ToolResult{{ID: "1", Content: "no", IsError: true}}},
		{Role: turn.User, Images: []string{"data:image/png;base64,AA=="}},
	})
	check.Equal(t, got.Request.Think, turn.ThinkMedium)
	check.Equal(t, got.Request.Options, chat.Options{
		Tools: []turn.Function{{Name: "f"}}, ToolChoice: turn.ToolChoice{Mode: turn.ChoiceRequired}, MaxTokens: 9,
		Sampling: turn.Sampling{ParallelToolCalls: new(false)},
	})
	check.Equal(t, got.Ignored.Fields, []string{"system.cache_control", "tools.strict"})
}

func TestModelsComeInPages(t *testing.T) {
	t.Parallel()
	for query, want := range map[string]string{
		"": "abc", "limit=2": "ab+", "limit=2&after_id=b": "c", "limit=1&before_id=c": "b+", "after_id=c": "",
	} {
		values, err := url.ParseQuery(query)
		check.Must(t, err)
		page, err := ModelPage([]string{"a", "b", "c"}, values)
		check.Must(t, err)
		got := ""
		for _, model := range page.Data {
			got += model.ID
		}
		if page.HasMore {
			got += "+"
		}
		check.Equal(t, got, want)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(everyBlock)
	f.Add(`{"system":"h\u00e9","messages":[null],"output_config":{"format":{"type":"json_schema","schema":{}}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		got, err := parse([]byte(body))
		formattest.CheckParsed(t, body, got.Request, got.Ignored, err)
	})
}
