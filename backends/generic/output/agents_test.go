package output

import (
	"os"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

// The captures are of `opencode run --format json` 1.19.5 and `copilot -p … --output-format json` 1.0.102.
func TestOpenCodeAndCopilotAreReadInTheirJSONModes(t *testing.T) {
	t.Parallel()
	const checked = "Let me check.\n\nParis"
	for name, want := range map[string]parsed{
		"opencode_answer": {text: "Paris", usage: turn.Usage{Input: 80, Output: 10, CacheRead: 20}},
		"opencode_tool": {
			text: checked, tools: "<bash completed echo hi>", outputs: "hi\n",
			usage: turn.Usage{Input: 160, Output: 20, CacheRead: 40},
		},
		"opencode_401":    {class: "auth"},
		"opencode_length": {class: "format"},
		"copilot_answer":  {text: "Paris"},
		"copilot_tool": {
			text: checked, tools: "<bash started echo hi><bash completed echo hi>",
			outputs: "hi\n<shellId: 0 completed with exit code 0>",
		},
		"copilot_401": {class: "auth"},
	} {
		capture, err := os.ReadFile("testdata/one-shot/" + name + ".stdout")
		if err != nil {
			t.Fatal(err)
		}
		got := parseOutput("jsonl", string(capture))
		if got.closed = false; got != want {
			t.Errorf("%s gave %#v", name, got)
		}
	}
}

func TestCopilotsAnswerIsWholeOnlyIfItStoppedAskingForTheRest(t *testing.T) {
	t.Parallel()
	const stepEnd = `{"type":"assistant.turn_end","data":{}}` + "\n"
	piece := func(id string) string {
		return `{"type":"assistant.message_delta","data":{"messageId":"` + id + `","deltaContent":"` + id + `"}}` + "\n"
	}
	last := piece("z") + `{"type":"assistant.message","data":{"messageId":"z","content":"z"}}` + "\n" + stepEnd +
		`{"type":"result","exitCode":0}` + "\n"
	if got := parseOutput("jsonl", piece("a")+stepEnd+last); got.text != "az" {
		t.Errorf("after one cut, got %#v", got)
	}
	if got := parseOutput("jsonl", piece("a")+stepEnd+piece("b")+stepEnd+last); got.class != "format" {
		t.Errorf("after two cuts, got %#v", got)
	}
}
