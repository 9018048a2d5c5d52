package responses

import (
	"testing"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/formattest"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

const everyItem = `{"store":false,"include":["reasoning.encrypted_content"],"text":{"verbosity":"low"},"input":[
	{"role":"developer","content":"Be brief."},
	{"role":"user","content":[{"type":"input_text","text":"Look"},
		{"type":"input_image","image_url":"data:,","detail":"low"},
		{"type":"input_file","filename":"a.pdf","file_data":"aGk="}]},
	{"type":"reasoning","id":"rs_0_t","summary":[{"type":"summary_text","text":"hm"}]},
	{"type":"item_reference","id":"rs_1_t"},{"type":"item_reference","id":"msg_t"},{"id":"fc_2_t_u"},
	{"type":"function_call","id":"fc_1_t","call_id":"1","name":"f","arguments":"{}","status":"completed"},
	{"type":"function_call_output","call_id":"1","output":[{"type":"input_text","text":"done"}]}]}`

func TestEveryItemGetsTheSharedForm(t *testing.T) {
	t.Parallel()
	got, err := parse([]byte(everyItem))
	check.Must(t, err)
	check.Equal(t, got.Request.Messages, []chat.Message{
		{Role: chat.System, Text: "Be brief."},
		{Role: turn.User, Text: "Look", Images: []string{"data:,"}, Files: []chat.File{{Name: "a.pdf", Data: "aGk="}}},
		{},
		{},
		{Role: turn.Assistant, Reference: &chat.Reference{Turn: "t"}},
		{Role: turn.Assistant, Reference: &chat.Reference{Turn: "t_u", Call: 2}},
		{Role: turn.Assistant, Calls: []turn.ToolCall{{ID: "1", Name: "f", Arguments: []byte("{}")}}},
		{Role: turn.User, Results: []turn.ToolResult{{ID: "1", Content: "done"}}},
	})
	check.Equal(t, got.Ignored.Fields, []string{"include", "text.verbosity", "store", "input.content.detail"})
}

func FuzzRequest(f *testing.F) {
	f.Add(everyItem)
	f.Add(`{"input":"h\u00e9","previous_response_id":"resp_","tools":[{"type":"function","name":"f"}],` +
		`"tool_choice":{"type":"function","name":"f"},"text":{"format":{"type":"json_schema","schema":{}}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		got, err := parse([]byte(body))
		formattest.CheckParsed(t, body, got.Request, got.Ignored, err)
	})
}
