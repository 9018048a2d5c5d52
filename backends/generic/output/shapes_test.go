package output

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// The size of the screen in package terminal, which the tests go beyond.
const screenRows, screenColumns = 100, 2048

// parsed is all that a parser made of some output.
type parsed struct {
	text, class      string
	closed, discards bool
	usage            turn.Usage
	// suspended says that the watchdog was suspended when the output ended.
	suspended bool
	tools     string
	// outputs has what the calls gave back, one after the other.
	outputs string
}

func (p parsed) String() string {
	summary := p.class
	if p.class == "" {
		summary = strconv.Quote(p.text)
	}
	if p.closed {
		summary += " closed"
	}
	if p.discards {
		summary += " discards"
	}
	return summary
}

// parseOutput feeds pieces to the parser for a kind of output. An empty piece is a pause.
func parseOutput(kind string, pieces ...string) (got parsed) {
	options := Options{Format: backends.Output(kind), Declared: true, SessionIDFields: []string{"session_id"}}
	if kind == "unset" {
		options.Format, options.Declared = backends.OutputJSON, false
	}
	parser := New(options)
	openTools := map[string]bool{}
	emit := func(event turn.Event) {
		got.discards = got.discards || event.Type == turn.EventDiscard
		if event.Tool != nil {
			openTools[cmp.Or(event.Tool.ID, event.Tool.Name)] = event.Tool.Status == turn.ToolStarted
			got.tools += fmt.Sprintf("<%s %s %s>", event.Tool.Name, event.Tool.Status, event.Tool.Input)
			got.outputs += event.Tool.Output
		}
	}
	stream := backends.NewStream(backends.StreamOptions{Timeout: time.Hour, Abort: func(error) {}, Emit: emit})
	defer stream.Close()
	for _, piece := range pieces {
		if got.closed {
			break
		}
		if piece != "" {
			got.closed = parser.Feed([]byte(piece), stream)
		} else if parser.Undecided() {
			got.closed = parser.Pause(stream)
		}
	}
	got.suspended = slices.Contains(slices.Collect(maps.Values(openTools)), true)
	result, err := parser.Answer(stream, true)
	if failure, classified := errors.AsType[*backends.Error](err); classified {
		got.class = string(failure.Class)
	} else if err != nil {
		got.class = "none"
	} else {
		got.text, _ = stream.Finish(result.Text)
	}
	got.usage = result.Usage
	return got
}

type shape struct{ kind, name, output, want string }

func shapes(t testing.TB) (all []shape) {
	t.Helper()
	file, err := os.ReadFile("testdata/shapes/cases.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range strings.Split(string(file), "\n== ")[1:] {
		var s shape
		s.kind, text, _ = strings.Cut(text, " | ")
		s.name, text, _ = strings.Cut(text, "\n")
		s.output, s.want, _ = strings.Cut(strings.TrimSpace(text), "=> ")
		all = append(all, s)
	}
	return all
}

func TestEachShapeOfJSONGivesItsAnswerOrFails(t *testing.T) {
	t.Parallel()
	for _, s := range shapes(t) {
		decorated := "\ufeff\x1b]0;title\a" + strings.ReplaceAll(s.output, "\n", "\x1b[0m\r\n")
		for _, output := range []string{s.output, decorated} {
			if got := parseOutput(s.kind, output).String(); got != s.want {
				t.Errorf("%s: got %s, want %s", s.name, got, s.want)
			}
		}
	}
}

// In these, "|" is where a read ends, and "||" a pause.
var terminalCases = []struct{ output, want string }{
	{"The shorter| wave|leng|\x1b[8D\x1b[K\nwavelengths scatter.\n", `"The shorter\nwavelengths scatter."`},
	{"a b\x1b[1D\x1b[K\nb wave||\x1b[4D\x1b[K\nwaves", `"a\nb\nwaves"`},
	{"a 你好|\x1b[4D\x1b[K\n你好", `"a\n你好"`},
	{"a cafe\u0301|\x1b[4D\x1b[K\nb", `"a\nb"`},
	{"\x1b[1;3|1mred\x1b(B\x1b[m\a \x1b]8;;http://é|\x1b\\link\x1b]8;;\a", `"red link"`},
	{"⠋ Thinking hard||\r⠙ Thinking hard||\r\x1b[2KParis\n", `"Paris"`},
	{"Loading the model...||\r                    \rParis\r|\nLyon", `"Paris\nLyon"`},
	{"-|\b\\|\b/|\b \bParis", `"Paris"`},
	{"Thinking...\n||\x1b[1A\x1b[2KParis", `"Paris"`},
	{"\x1b[?25lone\ntwo\n||\x1b[2F\x1b[JParis\x1b[?25h", `"Paris"`},
	{"\x1b7wait a bit||\x1b8\x1b[KParis", `"Paris"`},
	{"It is Par||\r\x1b[KIt is Paris", `"It is Paris"`},
	{"a\n\nb  \n\tc \x1b]0;never closed\nd\xff\xe4", `"a\n\nb  \n\tc \nd��"`},
	{"one\ntwo\n|\x1b[2J\x1b[HParis", `"Paris" discards`},
	{"\x1b[31m \n\x1b[0m", "none"},
}

func TestTextReadsAsOnATerminal(t *testing.T) {
	t.Parallel()
	for _, c := range terminalCases {
		if got := parseOutput("text", strings.Split(c.output, "|")...).String(); got != c.want {
			t.Errorf("%q: got %s, want %s", c.output, got, c.want)
		}
	}
}

func TestLongTextSurvivesScrollingAndEndlessRedraws(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("é ", 3*screenColumns) + strings.Repeat("\nrow", 3*screenRows)
	pieces := []string{body + "\n"}
	for i := range 2000 {
		pieces = append(pieces, "\x1b[A\x1b[2Kstep "+strconv.Itoa(i)+"\n")
	}
	// Streaming the text anew at each redraw would pass the output limit.
	want := strings.TrimSuffix(body, "row") + "step 1999" + body
	if got := parseOutput("text", append(pieces, "\x1b[A\x1b[9C"+body)...); got.text != want {
		t.Errorf("got %d bytes, want %d", len(got.text), len(want))
	}
}

func TestOnlyARunningToolSuspendsTheWatchdog(t *testing.T) {
	t.Parallel()
	const started = `{"type":"tool_use","tool_id":"1","tool_name":"sh","parameters":{"command":"ls"}}` + "\n"
	const ran = "<sh started ls><sh completed ls>"
	for _, c := range []struct {
		output, tools string
		suspended     bool
	}{
		{started, "<sh started ls>", true},
		{started + `{"type":"tool_result","tool_id":"1"}`, ran, false},
		{started + `{"type":"tool_result"}`, ran, false},
		{started + `{"text":"a"}`, ran, false},
		{started + `{"type":"tool_end","name":"sh"}`, ran, false},
		{started + `{"type":"tool_end","id":"event-2","name":"sh"}`, ran, false},
		{started + `{"type":"tool_end","name":"other"}`, "<sh started ls><other completed >", true},
		{started + `{"type":"tool_call_update","toolCallId":"1","status":"completed"}`, ran, false},
		{started + `{"type":"tool_update","id":"1","status":"cancelled"}`, "<sh started ls><sh failed ls>", false},
		{started + `{"type":"tool_call_update","toolCallId":"1","status":"in_progress"}`, "<sh started ls>", true},
		{started + `{"role":"tool","tool_call_id":"1","content":"ok"}`, ran, false},
		{started + `{"role":"user","content":[{"type":"tool_result","tool_use_id":"1"}]}`, ran, false},
		{started + `{"type":"function_call_output","call_id":"1"}`, ran, false},
		{`{"type":"tool_call","id":"1","toolName":"sh","result":"ok"}`, "<sh completed >", false},
		{`{"type":"tool_use","tool_id":"1","tool_name":"sh","output":""}`, "<sh completed >", false},
		{started + `{"type":"step_finish"}`, ran, false},
		{`{"type":"tool_use","part":{"tool":"sh","callID":"1","state":{"status":"completed"}}}`, "<sh completed >",
			false},
		{`{"type":"tool_use","name":"sh","id":"1"}`, "<sh completed >", false},
		{`{"type":"tool_execution_start","toolName":"sh"}`, "<sh completed >", false},
		{`{"type":"tool_execution_start","toolName":"sh","toolCallId":"1"}`, "<sh started >", true},
		{`{"type":"item.completed","item":{"id":"1","type":"command_execution","command":"ls"}}`,
			"<command_execution completed ls>", false},
		{`{"message":{"content":[{"type":"tool_use","id":"1","name":"sh","input":{"command":"ls"}}]}}` + "\n" +
			`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1"}]}}`, ran, false},
	} {
		if got := parseOutput("jsonl", c.output, "\n"); got.suspended != c.suspended || got.tools != c.tools {
			t.Errorf("%s: got %s, suspended: %t", c.output, got.tools, got.suspended)
		}
	}
}

func TestAToolsOutputIsTakenFromItsRecord(t *testing.T) {
	t.Parallel()
	const started = `{"type":"tool_use","tool_id":"1","tool_name":"sh","parameters":{"command":"ls"}}` + "\n"
	for _, output := range []string{
		started + `{"type":"tool_result","tool_id":"1","status":"success","output":"a.txt"}`,
		started + `{"type":"tool_result","output":"a.txt"}`,
		started + `{"type":"tool_result","tool_id":"1","status":"error","error":{"message":"a.txt"}}`,
		started + `{"role":"tool","tool_call_id":"1","content":"a.txt"}`,
		started + `{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"text":"a.txt"}]}]}`,
		started + `{"type":"tool_execution_end","toolCallId":"1","result":{"content":[{"text":"a.txt"}]}}`,
		`{"type":"tool_use","part":{"tool":"sh","state":{"input":{"command":"ls"},"output":"a.txt"}}}`,
		`{"type":"tool_call","tool_call":{"shToolCall":{"args":{"command":"ls"},` +
			`"result":{"success":{"stdout":"a.txt"}}}}}`,
		`{"type":"item.completed","item":{"type":"command_execution","command":"ls","aggregated_output":"a.txt"}}`,
	} {
		if got := parseOutput("jsonl", output, "\n"); got.outputs != "a.txt" || !strings.HasSuffix(got.tools, " ls>") {
			t.Errorf("%s: got %s with the output %q", output, got.tools, got.outputs)
		}
	}
}
