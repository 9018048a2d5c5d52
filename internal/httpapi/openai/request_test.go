package openai

import (
	"testing"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/formattest"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestEverySpellingOfAMessageGetsTheSharedForm(t *testing.T) {
	t.Parallel()
	const image = `{"type":"image_url","image_url":{"url":"data:image/png;base64,b2xk"}}`
	for _, test := range []struct {
		given string
		want  chat.Message
	}{
		{`{"role":"system","content":"a\nb"}`, chat.Message{Role: chat.System, Text: "a\nb"}},
		{`{"role":"developer","content":[{"type":"text","text":"a"}]}`, chat.Message{Role: chat.System, Text: "a"}},
		{
			`{"role":"user","content":[` + image + `,{"type":"text","text":"Look"}]}`,
			chat.Message{Role: turn.User, Text: "Look", Images: []string{"data:image/png;base64,b2xk"}},
		},
		{
			`{"role":"user","content":[{"type":"file","file":{"filename":"a.txt","file_data":"aGk="}}]}`,
			chat.Message{Role: turn.User, Files: []chat.File{{Name: "a.txt", Data: "aGk="}}},
		},
		{
			`{"role":"assistant","content":null,"refusal":null,"parsed":{"a":1},` +
				`"tool_calls":[{"id":"1","function":{"name":"zoom","arguments":"","parsed_arguments":{"a":1}}}]}`,
			chat.Message{
				Role: turn.Assistant, Calls: []turn.ToolCall{{ID: "1", Name: "zoom", Arguments: []byte("{}")}},
			},
		},
		{
			`{"role":"tool","tool_call_id":"1","name":"zoom","content":"a cat"}`,
			chat.Message{Role: turn.User, Results: []turn.ToolResult{{ID: "1", Content: "a cat"}}},
		},
		{`{"role":"function","content":"a cat"}`, chat.Message{Role: turn.User, Text: "(tool result: a cat)"}},
	} {
		got, err := parse([]byte(`{"messages":[` + test.given + `]}`))
		check.Must(t, err)
		check.Equal(t, got.Request.Messages[0], test.want)
		check.Equal(t, got.Ignored.Fields, nil)
	}
}

func TestOptionsAreHonouredOrNamed(t *testing.T) {
	t.Parallel()
	got, err := parse([]byte(`{"messages":[{"role":"user","name":"ann","content":"hi","mood":"good"}],
		"tools":[{"type":"function","function":{"name":"a"}},{"type":"function","function":{"name":"b","strict":true}}],
		"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"required","tools":[{"function":{"name":"b"}}]}},
		"parallel_tool_calls":false,"stop":"END","max_tokens":9,"max_completion_tokens":7,"Temperature":0,
		"response_format":{"type":"json_object"},"logit_bias":{"1":2},"metadata":{},"audio":null,"a,\r\nb":1}`))
	check.Must(t, err)
	check.Equal(t, got.Request.Options, chat.Options{
		Tools: []turn.Function{{Name: "b"}}, ToolChoice: turn.ToolChoice{Mode: turn.ChoiceRequired},
		Schema: []byte(chat.AnyObject), Stop: []string{"END"}, MaxTokens: 7,
		Sampling: turn.Sampling{Temperature: new(0.0), ParallelToolCalls: new(false)},
	})
	check.Equal(t, got.Ignored.Fields,
		[]string{"messages.mood", "logit_bias", "a???b", "messages.name", "tools.function.strict"})
}

func FuzzRequest(f *testing.F) {
	f.Add(`{"messages":[{"role":"user","content":"h\u00e9"}],"tool_choice":{"allowed_tools":{"mode":"auto"}}}`)
	f.Add(`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:,"}}]}]}`)
	f.Add(`{"messages":[null,{"role":"tool","content":7}],"function_call":null}`)
	f.Add(`{"messages":[{"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f"}}]},` +
		`{"role":"tool","tool_call_id":"1"}],"stop":["a"],"x":1,` +
		`"response_format":{"type":"json_schema","json_schema":{"schema":{}}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		got, err := parse([]byte(body))
		formattest.CheckParsed(t, body, got.Request, got.Ignored, err)
	})
}
