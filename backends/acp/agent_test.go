package acp_test

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
)

// agentFlag turns the test binary into a scripted agent. The agent appends each line that it reads to $HOME/heard, and
// keeps a file for each session there. These variables shape it:
//
//	CAN       its agentCapabilities
//	OFFER     more fields of its answer to session/new and session/load
//	ANSWERS   a "result" or an "error" for each method that it should answer otherwise
//	AGAIN     steps that it takes before those of a prompt that tells it of denials
//	LATE      a text that it says right after its response to session/load or session/prompt
//
// Each line of a prompt that starts with > is a step, as agent.step describes.
const agentFlag = "--scripted-acp-agent"

func init() {
	if len(os.Args) > 1 && os.Args[1] == agentFlag {
		(&agent{input: bufio.NewReader(os.Stdin)}).serve()
	}
}

type agent struct {
	input   *bufio.Reader
	session string
}

func (a *agent) read() gjson.Result {
	line, err := a.input.ReadString('\n')
	if err != nil {
		syscall.Exit(0)
	}
	appendTo("heard", line)
	return gjson.Parse(line)
}

func appendTo(name, text string) {
	file, _ := os.OpenFile(filepath.Join(os.Getenv("HOME"), name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	defer file.Close()
	fmt.Fprint(file, text)
}

func (a *agent) serve() {
	started, _ := json.Marshal(map[string][]string{"args": os.Args[2:]})
	appendTo("heard", string(started)+"\n")
	fmt.Println("A banner, which is not JSON")
	for {
		request := a.read()
		method := request.Get("method").Str
		if method == "" || !request.Get("id").Exists() {
			continue
		}
		answer := strings.Trim(gjson.Parse(os.Getenv("ANSWERS")).Map()[method].Raw, " ")
		if answer == "" {
			answer = a.answer(method, request.Get("params"))
		}
		lines := fmt.Sprintf(`{"id": %s, %s`+"\n", request.Get("id").Raw, answer[1:])
		if late := os.Getenv("LATE"); late != "" && (method == "session/load" || method == "session/prompt") {
			lines += fmt.Sprintf(`{"method": "session/update", "params": {"sessionId": %q, "update": `+
				`{"sessionUpdate": "agent_message_chunk", "content": {"text": %q}}}}`+"\n", a.session, late)
		}
		fmt.Print(lines)
	}
}

func (a *agent) answer(method string, params gjson.Result) string {
	switch method {
	case "initialize":
		return `{"result": {"protocolVersion": 1, "agentCapabilities": {` + os.Getenv("CAN") + `}}}`
	case "session/new":
		a.session = rand.Text()
		appendTo(a.session, "")
		return `{"result": {` + strings.TrimSuffix(`"sessionId": "`+a.session+`",`+os.Getenv("OFFER"), ",") + `}}`
	case "session/load", "session/resume":
		a.session = params.Get("sessionId").Str
		if _, err := os.Stat(filepath.Join(os.Getenv("HOME"), a.session)); err != nil {
			return `{"error": {"code": -32002, "message": "Nothing there"}}`
		}
		a.step("say an answer of long ago")
		return `{"result": {` + os.Getenv("OFFER") + `}}`
	case "session/set_model", "session/set_config_option":
		return `{"result": {}}`
	case "session/prompt":
		text := params.Get("prompt.0.text").Str
		if strings.Contains(text, "were denied") {
			text = os.Getenv("AGAIN") + "\n" + text
		}
		for line := range strings.Lines(text) {
			if step, isStep := strings.CutPrefix(strings.TrimSpace(line), ">"); isStep {
				if answer := a.step(step); answer != "" {
					return answer
				}
			}
		}
		a.step("say ok")
		return `{"result": {"stopReason": "end_turn"}}`
	}
	return `{"error": {"code": -32601, "message": "Method not found"}}`
}

// step takes one step, and returns the prompt's response if that ends it.
func (a *agent) step(step string) (response string) {
	const options = `[{"optionId": "ever", "kind": "allow_always"}, {"optionId": "yes", "kind": "allow_once"}, ` +
		`{"optionId": "never", "kind": "reject_always"}, {"optionId": "no", "kind": "reject_once"}]`
	switch verb, rest, _ := strings.Cut(step, " "); verb {
	case "say":
		a.step(fmt.Sprintf(`update "sessionUpdate": "agent_message_chunk", "content": {"text": %q}`, rest))
	case "tool":
		a.step(`update "sessionUpdate": "tool_call", ` + rest)
	case "update":
		fmt.Printf(`{"method": "session/update", "params": {"sessionId": %q, "update": {%s}}}`+"\n", a.session, rest)
	case "ask":
		// A later member replaces an earlier one, so the step may bring its own options.
		fmt.Printf(`{"id": "q", "method": "session/request_permission", `+
			`"params": {"sessionId": %q, "options": %s, %s}}`+"\n", a.session, options, rest)
	case "print":
		fmt.Println(rest)
	case "hear":
		a.read()
	case "end":
		return "{" + rest + "}"
	case "die":
		fmt.Fprintln(os.Stderr, rest)
		syscall.Exit(3)
	}
	return ""
}
