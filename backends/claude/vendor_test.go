package claude

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

// vendor is an API that gives its replies in order, and then repeats the last.
type vendor struct {
	mutex   sync.Mutex
	replies []http.HandlerFunc
}

func (r *rig) scriptVendor() *vendor {
	api := &vendor{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/v1/messages" {
			http.NotFound(w, request)
			return
		}
		api.mutex.Lock()
		defer api.mutex.Unlock()
		api.replies[0](w, request)
		api.replies = api.replies[min(1, len(api.replies)-1):]
	}))
	r.t.Cleanup(server.Close)
	r.Config.Env["ANTHROPIC_BASE_URL"] = server.URL
	return api
}

func (v *vendor) will(replies ...http.HandlerFunc) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.replies = replies
}

// says streams text blocks; one that starts with $ is a shell command, and with @ a sub-agent's input.
// With no stop reason, the stream drops in the last.
func says(stop string, blocks ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(kind, format string, args ...any) {
			fmt.Fprintf(w, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, fmt.Sprintf(format, args...))
		}
		send("message_start",
			`,"message":{"id":"msg_%s","role":"assistant","model":"m","content":[],"usage":{"input_tokens":9}}`,
			rand.Text())
		for index, text := range blocks {
			start, delta := `{"type":"text","text":""}`, fmt.Sprintf(`{"type":"text_delta","text":%q}`, text)
			if name := map[byte]string{'$': "Bash", '@': "Agent"}[text[0]]; name != "" {
				input := text[1:]
				if name == "Bash" {
					input = fmt.Sprintf(`{"command":%q}`, input)
				}
				start = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%q,"input":{}}`, rand.Text(), name)
				delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, input)
			}
			send("content_block_start", `,"index":%d,"content_block":%s`, index, start)
			send("content_block_delta", `,"index":%d,"delta":%s`, index, delta)
			if stop == "" && index == len(blocks)-1 {
				return
			}
			send("content_block_stop", `,"index":%d`, index)
		}
		send("message_delta", `,"delta":{"stop_reason":%q},"usage":{"output_tokens":9}`, stop)
		send("message_stop", "")
	}
}

func refuses(status int, code, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, fmt.Sprintf(`{"type":"error","error":{"type":%q,"message":%q}}`, code, message), status)
	}
}

func limits(window string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Anthropic-Ratelimit-Unified-Status", "rejected")
		w.Header().Set("Anthropic-Ratelimit-Unified-Representative-Claim", window)
		w.Header().Set("Anthropic-Ratelimit-Unified-Reset", fmt.Sprint(time.Now().Add(time.Hour).Unix()))
		refuses(http.StatusTooManyRequests, "rate_limit_error", "Limit reached.")(w, request)
	}
}

func TestAnswerIsWholeHoweverItArrives(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy = backends.PolicyWorkspace
	api, end := r.scriptVendor(), says("end_turn", "Z")
	for want, replies := range map[string][]http.HandlerFunc{
		"two blocks":   {says("end_turn", "two ", "blocks")},
		"limitZ":       {says("max_tokens", "limit"), end},
		"windowZ":      {says("model_context_window_exceeded", "window"), end},
		"keptZ":        {says("", "kept", "lost"), end},
		"half Z":       {says("max_tokens", "half "), says("", "lost"), end},
		"Z":            {says("tool_use", "retracted"), end},
		"call\n\nZ":    {says("tool_use", "call", "$true", "$echo"), end},
		"dropped\n\nZ": {says("", "dropped", "$true", "lost"), end},
		"silence":      {says("tool_use", "silence", "$true"), says("end_turn")},
	} {
		api.will(replies...)
		if run := r.Say("hello"); run.Text != want || run.SessionFile == "" {
			t.Errorf("got %q with the file %q and %v, want %q: %s", run.Text, run.SessionFile, run.Err, want,
				run.Trace())
		}
	}
}

func TestUnhappyEndingsWithToolsOn(t *testing.T) {
	const (
		phrase    = "Your credit balance is too low"
		signature = "messages.1.content.0: Invalid `signature` in `thinking` block"
		filtered  = "Output blocked by content filtering policy"
		malformed = "invalid_request_error"
	)
	type script = []http.HandlerFunc
	for name, test := range map[string]struct {
		replies              script
		class                turn.Class
		wholeLogin, rejected bool
	}{
		"limit after limit": {replies: script{says("max_tokens", "A")}, class: turn.ClassFormat},
		"never continued":   {replies: script{says("max_tokens", "A"), says("end_turn")}, class: turn.ClassFormat},
		"pause":             {replies: script{says("pause_turn", "A")}, class: turn.ClassFormat},
		"refusal": {
			replies: script{says("refusal", "A"), says("end_turn", "Sorry.")}, class: turn.ClassInvalid,
		},
		"phrase in a 404": {replies: script{refuses(404, "not_found_error", phrase)}, class: turn.ClassModelNotFound},
		"phrase in a 400": {
			replies: script{refuses(400, malformed, phrase)}, class: turn.ClassInvalid, rejected: true,
		},
		"bad history": {
			replies: script{refuses(400, malformed, signature)}, class: turn.ClassInvalid, rejected: true,
		},
		"filter":        {replies: script{refuses(400, malformed, filtered)}, class: turn.ClassInvalid},
		"login's limit": {replies: script{limits("five_hour")}, class: turn.ClassRateLimit, wholeLogin: true},
		"model's limit": {replies: script{limits("seven_day_opus")}, class: turn.ClassRateLimit},
	} {
		t.Run(name, func(t *testing.T) {
			r := realRig(t)
			r.Setup.Policy = backends.PolicyWorkspace
			r.scriptVendor().will(test.replies...)
			failure := r.Say(phrase).Failure(t, test.class, "")
			if !failure.AllToolsReported || failure.WholeLogin != test.wholeLogin ||
				failure.Rejected != test.rejected ||
				failure.RetryAt.IsZero() == (test.class == turn.ClassRateLimit) {
				t.Errorf("the failure is %+v", failure)
			}
		})
	}
}

func TestCallIsReportedWithItsCommand(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy = backends.PolicyWorkspace
	run, _ := r.say("run" + mockapi.Tool("Bash", `{"command": "touch made"}`))
	hasCommand := func(event turn.Event) bool { return event.Tool != nil && event.Tool.Input == "touch made" }
	if !slices.ContainsFunc(run.Events, hasCommand) {
		t.Errorf("the turn went %s", run.Trace())
	}
}

func TestSubAgentIsNotHeard(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy, r.Setup.Env = backends.PolicyFull, []string{"IS_SANDBOX=1"}
	api := r.scriptVendor()
	api.will(says("tool_use", "Asking.", `@{"description":"d","prompt":"p","subagent_type":"general-purpose"}`),
		says("tool_use", "Inner.", "$true"), says("end_turn", "Inner."), says("end_turn", "Done."))
	if run := r.Say("hello"); run.Text != "Asking.\n\nDone." || run.SessionFile == "" {
		t.Errorf("the turn went %s, with the file %q and %v", run.Trace(), run.SessionFile, run.Err)
	}
}
