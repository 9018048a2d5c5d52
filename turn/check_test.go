package turn

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
)

func checkBody(body string) error {
	request, err := Decode[Request]([]byte(body))
	if err != nil {
		return err
	}
	return DefaultLimits().Check(request)
}

func fileField(name, mimeType, data string) string {
	encoded, _ := json.Marshal([]File{{Name: name, MimeType: mimeType, Data: []byte(data)}})
	return `"files":` + string(encoded)
}

const (
	twoCalls = `{"role":"assistant","content":"","toolCalls":[` +
		`{"id":"a","name":"f","arguments":{}},{"id":"b","name":"f","arguments":{"x":1}}]}`
	twoResults = `"toolResults":[{"id":"b","content":""},{"id":"a","content":"no","isError":true}]`
)

func TestWellFormedRequestsPass(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{
		twoResults,
		fileField("notes.txt", "", "\uFEFFone\r\ntwo\r\n"),
		fileField("scan", "text/plain", "%PDF-1.7\x00\xff"),
		fileField("report.pdf", "text/plain", "the text of the report"),
		`"history":[` + twoCalls + `],` + twoResults,
		`"message":"never mind","history":[` + twoCalls + `,{"role":"user","content":"stop"},` + twoCalls + `]`,
		`"message":"m","schema":null,"toolChoice":null,"sampling":null,"tools":[{"name":"f","parameters":null}]`,
		`"message":"m","tools":[{"name":"a.b-C_1","parameters":{}}],"toolChoice":{"Name":"a.b-C_1"}`,
		`"message":"m","toolChoice":"none","sampling":{"temperature":0,"topP":1,"topK":0,"seed":-1}`,
	} {
		if err := checkBody("{" + fields + "}"); err != nil {
			t.Errorf("%s: %v", fields, err)
		}
	}
}

func TestAMalformedRequestIsRefusedNamingTheCause(t *testing.T) {
	t.Parallel()
	someTurn := string(Request{Key: "k"}.ID("default"))
	deep := strings.Repeat(`{"not":`, maxDepth) + "{}" + strings.Repeat("}", maxDepth)
	for _, bad := range [][2]string{
		{`"tools":[{"name":"a b"}]`, `"a b" must be 1 to 128`},
		{`"tools":[{"name":""}]`, `"" must be 1 to 128`},
		{`"tools":[{"name":"` + strings.Repeat("n", 129) + `"}]`, "must be 1 to 128"},
		{`"tools":[{"name":"f"},{"name":"f"}]`, `two tools are named "f"`},
		{`"tools":[{"name":"f","parameters":{"type":"array"}}]`, `tool "f" has the type "array"`},
		{`"tools":[{"name":"f","parameters":[]}]`, `tool "f" must be a JSON object`},
		{`"tools":[{"name":"f","parameters":` + deep + `}]`, "nested 101 deep"},
		{`"tools":[{"name":"f","params":{}}]`, `unknown field "params"`},
		{`"tools":[{"name":"f"}],"toolChoice":{"name":"g"}`, `toolChoice names "g"`},
		{`"tools":[{"name":"f"}],"toolChoice":{"name":"f","type":"tool"}`, "toolChoice must be"},
		{`"toolChoice":"any"`, `toolChoice "any"`},
		{`"toolChoice":"required"`, "has no tools"},
		{`"toolResults":[{"id":"a"},{"id":"a"}]`, `two tool results have the id "a"`},
		{`"toolResults":[{"content":"x"}]`, "has no id"},
		{`"stateless":true,` + twoResults, "no call waits"},
		{`"history":[` + twoCalls + `],"toolResults":[{"id":"a"}]`, `"b" has no result`},
		{`"history":[` + twoCalls + `],"toolResults":[{"id":"c"}]`, `unknown call "c"`},
		{`"history":[` + twoCalls + `,` + twoCalls + `]`, `history[1]: the call "a"`},
		{`"history":[{"role":"user",` + twoResults + `}]`, `history[0]: there is a result for the call "b"`},
		{`"history":[{"role":"assistant",` + twoResults + `}]`, "only a user's message"},
		{`"history":[` + strings.Replace(twoCalls, "assistant", "user", 1) + `]`, "only an assistant's message"},
		{`"history":[` + strings.Replace(twoCalls, `"b"`, `"a"`, 1) + `]`, `two tool calls have the id "a"`},
		{`"history":[` + strings.Replace(twoCalls, `{}`, `"{}"`, 1) + `]`, `call "a" must be a JSON object`},
		{`"history":[{"role":"user",` + fileField("old.bin", "", "\x00\x01") + `}]`, `history[0]: file "old.bin"`},
		{`"schema":"object"`, "schema must be a JSON object"},
		{`"schema":` + deep, "nested 101 deep"},
		{`"stop":["a",""]`, "stop[1] is empty"},
		{`"stop":"a"`, "stop must be an array"},
		{`"maxTokens":-1`, "maxTokens must be"},
		{`"sampling":{"temperature":2.5}`, "temperature is 2.5"},
		{`"sampling":{"topP":"high"}`, "sampling.topP must be a number"},
		{`"sampling":{"seed":1.5}`, "sampling.seed must be a whole number"},
		{`"sampling":{"topK":-1}`, "topK is -1"},
		{`"files":[{"name":"a","data":"not base64"}]`, "a file is not valid: illegal base64"},
		{fileField("", "", "text"), "files[0] has no name"},
		{fileField("a\nb", "", "text"), "control character"},
		{fileField("Fake.PDF", "", "<html>"), `"Fake.PDF" is named or typed as a PDF`},
		{fileField("fake", "application/pdf", ""), `"fake" is named or typed as a PDF`},
		{fileField("wide.txt", "", "\xff\xfeh\x00i\x00"), `"wide.txt" is text in UTF-16`},
		{fileField("latin.txt", "", "caf\xe9"), `"latin.txt" is not valid UTF-8`},
		{fileField("a.docx", "", "PK\x03\x04\x00"), `"a.docx" holds application/zip`},
		{fileField("a.png", "", "\x89PNG\r\n\x1a\n"), "send it as an image"},
		{`"fork":"nonsense"`, "nonsense"},
		{`"fork":"` + someTurn + `","after":"` + someTurn + `"`, "cannot go with history or after"},
		{`"fork":"` + someTurn + `","history":[{"role":"user"}]`, "cannot go with history or after"},
		{`"fork":"` + someTurn + `","stateless":true`, "cannot go with fork"},
	} {
		err := checkBody(`{"message":"m",` + bad[0] + "}")
		if err == nil || AsRefusal(err).Code != CodeInvalid || !strings.Contains(err.Error(), bad[1]) {
			t.Errorf("%.200s: got %v, want %q", bad[0], err, bad[1])
		}
	}
}

func TestWhatJSONCannotCarryIsRefused(t *testing.T) {
	t.Parallel()
	const broken = "caf\xe9"
	for index, request := range []Request{
		{Stop: []string{broken}},
		{Tools: []Function{{Name: "f", Description: broken}}},
		{ToolResults: []ToolResult{{ID: "a", Content: broken}}},
		{Files: []File{{Name: broken}}},
		{Schema: json.RawMessage(`{"title":"` + broken + `"}`)},
		{Schema: json.RawMessage(`{`)},
		{Sampling: Sampling{Temperature: new(math.NaN())}},
	} {
		request.Message = "m"
		if DefaultLimits().Check(request) == nil {
			t.Errorf("request %d passed", index)
		}
	}
}

func TestEachLimitIsNamedAndARequestAtAllOfThemFitsRequestBytes(t *testing.T) {
	t.Parallel()
	limits := DefaultLimits()
	limits.MessageBytes, limits.SystemBytes, limits.HistoryBytes, limits.ImageBytes = 1, 1, 100, 1
	limits.FileBytes, limits.ResultBytes = 1<<20, 1<<20
	escaped := func(size int) string { return strings.Repeat("<", size) }
	full := Request{
		Files:       []File{{Name: "f", Data: []byte(escaped(limits.FileBytes - 1))}},
		Tools:       []Function{{Name: "f", Description: escaped(limits.ToolBytes - 1)}},
		ToolResults: []ToolResult{{ID: "a", Content: escaped(limits.ResultBytes - 1)}},
		Schema:      fmt.Appendf(nil, `{"title":"%s"}`, escaped(limits.SchemaBytes-12)),
		Stop:        []string{escaped(limits.StopBytes)},
	}
	encoded, _ := json.Marshal(full)
	if err := limits.Check(full); err != nil || int64(len(encoded)) > limits.RequestBytes() {
		t.Fatalf("%d bytes of %d: %v", len(encoded), limits.RequestBytes(), err)
	}
	for setting, request := range map[string]Request{
		"FILES":         {Files: make([]File, limits.Files+1)},
		"FILE_BYTES":    {Files: append(full.Files, File{Name: "g"})},
		"TOOLS":         {Tools: make([]Function, limits.Tools+1)},
		"TOOL_BYTES":    {Tools: append(full.Tools, Function{Name: "g"})},
		"RESULTS":       {ToolResults: make([]ToolResult, limits.Results+1)},
		"RESULT_BYTES":  {ToolResults: append(full.ToolResults, ToolResult{ID: "b"})},
		"SCHEMA_BYTES":  {Schema: append(full.Schema, ' ')},
		"STOPS":         {Stop: make([]string, limits.Stops+1)},
		"STOP_BYTES":    {Stop: append(full.Stop, "x")},
		"HISTORY_BYTES": {History: []Message{{Role: User, Files: full.Files}}},
	} {
		err := limits.Check(request)
		if err == nil || AsRefusal(err).Code != CodeTooLarge || !strings.Contains(err.Error(), "_MAX_"+setting+")") {
			t.Errorf("%s: %v", setting, err)
		}
	}
}
