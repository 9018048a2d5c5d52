package generic_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/generic"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

var (
	asJSON   = config{}
	asJSONL  = config{Output: "jsonl"}
	asText   = config{Output: "text"}
	asGemini = config{JSONLDialect: "gemini-stream-json"}
	asClaude = config{JSONLDialect: "claude-stream-json"}
)

// scripted returns a backend whose CLI is a shell script, and which can resume.
func scripted(t testing.TB, c config, script string) registry.Provider {
	t.Helper()
	c.Command, c.Args = "sh", append(words{"-c", script, "sh"}, c.Args...)
	c.SessionArg, c.SessionMode = "--session", "existing"
	return custom(t, c)
}

func printing(output string) string { return "printf %s '" + output + "'" }

// replaying prints a capture of a real CLI.
func replaying(name, exit string) string {
	path, _ := filepath.Abs("output/testdata/one-shot/" + name)
	return "cat '" + path + ".stdout' 2>/dev/null; cat '" + path + ".stderr' >&2 2>/dev/null; exit " + exit
}

func TestGenericRunnerFindsTheAnswer(t *testing.T) {
	t.Parallel()
	firstUsage := turn.Usage{Input: 80, Output: 10, CacheRead: 20}
	worker := driverrig.NewWorker(t)
	for _, c := range []struct {
		config           config
		script, text, id string
		usage            turn.Usage
	}{
		{asJSON, printing(`{"text":"a","session_id":"s","usage":{"input_tokens":3,"output_tokens":1}}`), "a", "s",
			turn.Usage{Input: 3, Output: 1}},
		{asJSON, printing("\ufeffLoading\r\n{broken\r\n{\r\n\"result\": \"a\", \"error\": null\r\n}\r\n"), "a", "",
			turn.Usage{}},
		{asJSON, printing(`{"message":{"content":[{"type":"thinking","text":"x"},{"text":"a"},"b"]},` +
			`"session_id":"--flag"}`),
			"ab", "", turn.Usage{}},
		{asJSON, printing(`[{"type":"system","sessionId":7},{"type":"result","result":"a"}]`), "a", "7", turn.Usage{}},
		{asJSON, printing(`{"response":"a","usage":{},"stats":{"input_tokens":10,"cached":4}}`), "a", "",
			turn.Usage{Input: 6, CacheRead: 4}},
		{asJSON, "echo plain words", "plain words", "", turn.Usage{}},
		{config{SessionIDFields: words{"meta.id"}}, printing(`{"text":"a","session_id":"no","meta":{"id":"s"}}`), "a",
			"s", turn.Usage{}},
		{config{TextFields: words{"out.0.say"}}, printing(`{"message":"ok","out":[{"say":"a"}]}`),
			"a", "", turn.Usage{}},
		{config{Output: backends.OutputJSONL, TextFields: words{"chunk", "reply"}},
			printing(`{"type":"user","reply":"hi"}` + "\n" + `{"type":"system.message","reply":"be brief"}` + "\n" +
				`{"type":"x","chunk":"a"}` + "\n" +
				`{"type":"x","chunk":"B"}` + "\n" + `{"type":"y","reply":"aB"}`), "aB", "", turn.Usage{}},
		{asText, printing("\ufeff\r\n  a\r\nb\r\n"), "  a\nb", "", turn.Usage{}},
		{asJSONL, printing(`{"type":"error","message":"429, retrying"}` + "\n" + `{"text":"a"}` + "\n" +
			`{"type":"log","message":"bye"}`), "a", "", turn.Usage{}},
		{asClaude, printing(`{"type":"result","result":"a","session_id":"s"}`), "a", "s", turn.Usage{}},
		{asJSONL, replaying("codex_warning_item", "0"), "echo: hi | turns=1", "01a2d532-ce25-7d81-8250-9f1736417054",
			firstUsage},
		{asJSON, replaying("gemini_resume_json", "0"), "echo: second | turns=2", "11111111-2222-4333-8444-555555555555",
			turn.Usage{Input: 180, Output: 10, CacheRead: 20}},
		{asGemini, replaying("gemini_first_turn_stream", "0"), "echo: hello | turns=1",
			"11111111-2222-4333-8444-555555555555", firstUsage},
	} {
		got := worker.Run(scripted(t, c.config, c.script), driverrig.Say("hi"))
		if got.Err != nil || got.Text != c.text || got.Streamed() != c.text || got.SessionID != c.id ||
			got.Usage != c.usage {
			t.Errorf("%s: got %+v", c.script, got)
		}
	}
}

func TestMissingAnswerShowsTheRecordAndItsSetting(t *testing.T) {
	t.Parallel()
	const record = `{"type":"emit","request_id":"0123456789abcdef","prompt":"The capital?","out":[{"say":"Paris"}]}`
	for _, config := range []config{{Output: backends.OutputJSON}, asJSONL} {
		got := driverrig.NewWorker(t).Run(scripted(t, config, printing(record)), driverrig.Say("hi"))
		got.Failure(t, turn.ClassFormat, record+`, give the backend textFields: ["out.0.say"]`)
	}
}

func TestGenericRunnerClassifiesFailures(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t, "MY_API_KEY=hunter2hunter2")
	const reported, killed, lost = "reported", "killed", "lost"
	limitedText := asText
	limitedText.Reliability.OutputLimits.MaxTurnRawChars = 100_000
	for _, c := range []struct {
		config       config
		script       string
		class        turn.Class
		kind, phrase string
	}{
		{asJSON, printing(`{"result":"Credit balance is too low","is_error":true}`), turn.ClassBilling, reported,
			"Credit"},
		{asJSON, printing(`{"error":{"code":429,"message":"slow down"}}`), turn.ClassRateLimit, reported, "slow down"},
		{asJSON, printing(`{"text":"cut o`), turn.ClassFormat, reported, "no answer"},
		{asJSON, "true", turn.ClassFormat, reported, "no answer"},
		{asJSON, `echo "invalid api key $MY_API_KEY" >&2; exit 1`, turn.ClassAuth, reported, "[redacted]"},
		{asText, "echo rate limit reached, retry in 23h; exit 1", turn.ClassUnknown, reported,
			"exit status 1: rate limit"},
		{asJSON, "echo No conversation found; exit 1", turn.ClassUnknown, reported, "No conversation"},
		{asText, "echo 429 >&2; kill -9 $$", turn.ClassUnknown, killed, "SIGKILL"},
		{asJSONL, printing(`{"error":"429"}`+"\n") + "; kill -SEGV $$", turn.ClassUnknown, killed, "SIGSEGV"},
		{asJSON, "echo 429, retrying >&2;" + printing(`{"text":"a","finish_reason":"length"}`), turn.ClassFormat,
			reported, "cut off"},
		{asJSONL, printing(`{"type":"result","exitCode":1}`+"\n") + "; echo HTTP 401 >&2; exit 1", turn.ClassAuth,
			reported, "401"},
		{asText, "echo half; kill -9 $$", turn.ClassUnknown, killed, "SIGKILL"},
		{asText, "exit 3", turn.ClassUnknown, killed, "exit status 3"},
		{limitedText, "yes ''", turn.ClassFormat, killed, "maxTurnRawChars"},
		{asJSON, "yes", turn.ClassFormat, killed, "maxTurnLines"},
		{asClaude, "echo No conversation found >&2; exit 1", turn.ClassUnknown, lost, "No conversation"},
		{asClaude, "echo 429 >&2; exit 1", turn.ClassRateLimit, reported, "429"},
		{asGemini, printing(`{"type":"message","content":"half","delta":true}`), turn.ClassFormat, killed, "middle"},
		{asJSONL, replaying("codex_fail_401", "1"), turn.ClassAuth, reported, "401"},
		{asJSONL, replaying("codex_missing_env_key", "1"), turn.ClassAuth, reported, "MOCK_KEY"},
		{asJSONL, replaying("codex_fail_429", "1"), turn.ClassRateLimit, reported, "429"},
		{asJSONL, replaying("codex_fail_limit", "1"), turn.ClassRateLimit, reported, "usage limit"},
		{asJSONL, replaying("codex_fail_quota", "1"), turn.ClassBilling, reported, "Quota"},
		{asJSONL, replaying("codex_fail_500_no_retry", "1"), turn.ClassServerError, reported, "demand"},
		{asJSONL, replaying("codex_fail_ctx", "1"), turn.ClassContextOverflow, reported, "room"},
		{asJSONL, replaying("codex_fail_cut", "1"), turn.ClassServerError, reported, "disconnected"},
		{asJSONL, replaying("codex_too_long", "1"), turn.ClassInvalid, reported, "maximum length"},
		{asJSONL, replaying("codex_sigterm", "1"), turn.ClassUnknown, killed, "exit status 1"},
		{asText, replaying("codex_resume_unknown_uuid", "1"), turn.ClassUnknown, lost, "no rollout"},
		{asGemini, replaying("gemini_fail_401", "145"), turn.ClassAuth, reported, "credentials"},
		{asGemini, replaying("gemini_fail_badkey", "144"), turn.ClassAuth, reported, "not valid"},
		{asGemini, replaying("gemini_fail_429", "173"), turn.ClassRateLimit, reported, "exhausted"},
		{asGemini, replaying("gemini_fail_quota", "173"), turn.ClassRateLimit, reported, "daily"},
		{asGemini, replaying("gemini_fail_500", "244"), turn.ClassServerError, reported, "internal"},
		{asGemini, replaying("gemini_fail_ctx", "144"), turn.ClassContextOverflow, reported, "token count"},
		{asGemini, replaying("gemini_missing_key", "41"), turn.ClassAuth, reported, "GEMINI_API_KEY"},
		{asJSON, replaying("gemini_fail_401_json", "145"), turn.ClassAuth, reported, "145: Request had invalid"},
		{asJSON, replaying("gemini_overflow_silent_json", "0"), turn.ClassContextOverflow, reported, "too large"},
		{asJSON, replaying("gemini_untrusted_folder", "55"), turn.ClassUnknown, reported, "55: Gemini CLI is not"},
		{asJSON, replaying("gemini_resume_unknown_with_sessions", "42"), turn.ClassUnknown, lost, "Invalid session"},
	} {
		ask := driverrig.Say("hi")
		ask.Resume = &backends.Resume{ID: "s"}
		got := worker.Run(scripted(t, c.config, c.script), ask).Classified()
		if got == nil {
			t.Fatalf("%s: no classified failure", c.script)
		}
		rightKind := got.Killed == (c.kind == killed) && got.SessionLost == (c.kind == lost)
		if got.Class != c.class || !rightKind || !strings.Contains(got.Message, c.phrase) {
			t.Errorf("%s: got %#v", c.script, got)
		}
	}
}

func TestAFailedRunsBufferedOutputIsNotStreamed(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	for _, output := range (words{"rate limit reached", `{"text":"rate limit reached"}`}) {
		got := worker.Run(scripted(t, asJSON, printing(output)+"; exit 1"), driverrig.Say("hi"))
		if got.Class() != turn.ClassUnknown || got.Deltas() > 0 {
			t.Errorf("%s: got %+v", output, got)
		}
	}
}

func TestGenericRunnerReportsToolsAndKeepsAllMessages(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	for capture, want := range map[string]turn.Tool{
		"codex_mcp_call": {
			Name: "mcp_bridge_ping", Status: turn.ToolCompleted, SideEffects: true, Input: `{"x":"1"}`,
			Output: "pong for tok-abc",
		},
		"codex_mcp_no_approval":     {Name: "mcp_bridge_ping", Status: turn.ToolDenied},
		"gemini_tool_read":          {Name: "read_file", Status: turn.ToolCompleted},
		"gemini_tool_shell_default": {Name: "run_shell_command", Status: turn.ToolDenied},
	} {
		got := worker.Run(scripted(t, asJSONL, replaying(capture, "0")), driverrig.Say("hi"))
		tools := got.EndedTools()
		for i := range tools {
			if tools[i].Input == "" {
				t.Errorf("%s: a call has no input", capture)
			}
			tools[i].ID = ""
			if !tools[i].SideEffects {
				tools[i].Input, tools[i].Output = "", ""
			}
		}
		bothMessages := got.Text == "Let me check.\n\n"+got.Text[got.LastMessageAt:] && got.Streamed() == got.Text
		if !slices.Equal(tools, []turn.Tool{want}) || !bothMessages {
			t.Errorf("%s: got %+v", capture, got)
		}
	}
}

func TestCodexUsageIsMadePerTurn(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	ask := driverrig.Say("hi")
	first := worker.Run(scripted(t, asJSONL, replaying("codex_first_turn", "0")), ask)
	ask.Resume = &backends.Resume{ID: first.SessionID, Carry: first.Carry}
	second := worker.Run(scripted(t, asJSONL, replaying("codex_resume_json", "0")), ask)
	ask.Resume.Carry = second.Carry
	afterReset := worker.Run(scripted(t, asJSONL, replaying("codex_first_turn", "0")), ask)
	if second.Usage != (turn.Usage{Input: 180, Output: 10, CacheRead: 20}) || afterReset.Usage != first.Usage {
		t.Errorf("usage %+v, then %+v", second.Usage, afterReset.Usage)
	}
}

func TestTextStreamsBeforeItsLineEnds(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	ask := driverrig.Say("hi")
	ask.OnEvent = func(event turn.Event) {
		if event.Text == "one" {
			_ = os.WriteFile(filepath.Join(worker.Workspace, "seen"), nil, 0o600)
		}
	}
	got := worker.Run(scripted(t, asText, "printf one; until [ -e seen ]; do sleep 0.01; done; echo ' two'"), ask)
	if got.Text != "one two" || got.Deltas() != 2 {
		t.Errorf("got %+v", got)
	}
}

// Each CLI lingers until it is told that its answer has arrived, so a turn that waited for it would kill it.
func TestATurnEndsAtItsClosingRecordAndTheCLIMayStillSave(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		config config
		output string
	}{
		{asClaude, `{"type":"result","result":"a"}` + "\n"},
		{asJSON, `{"type":"result","result":"a"}`},
		{asJSON, "Loaded cached credentials.\n{\n  \"response\": \"a\",\n  \"stats\": {\"models\": {}}\n}"},
		{asJSONL, `{"text":"a"}` + "\n" + `{"type":"turn.completed"}` + "\n"},
	} {
		worker := driverrig.NewWorker(t)
		script := printing(c.output) +
			"; until [ -e heard ]; do sleep 0.01; done; head -c 20000000 /dev/zero; touch saved; exit 1"
		got := worker.Run(scripted(t, c.config, script), driverrig.Say("hi"))
		if err := os.WriteFile(filepath.Join(worker.Workspace, "heard"), nil, 0o600); err != nil || got.Text != "a" {
			t.Fatalf("%s: got %+v, %v", c.output, got, err)
		}
		<-got.Released
		if _, err := os.Stat(filepath.Join(worker.Workspace, "saved")); err != nil {
			t.Errorf("%s: %v", c.output, err)
		}
	}
}

func TestACLIThatNeverExitsIsStopped(t *testing.T) {
	t.Parallel()
	provider := scripted(t, asJSONL, `echo '{"type":"result","result":"a"}'; sleep 600`)
	got := driverrig.NewWorker(t).Run(provider, driverrig.Say("hi"))
	if got.Text != "a" {
		t.Fatalf("got %+v", got)
	}
	<-got.Released
}

func TestAFailedExitCountsUnlessTheClosingRecordReportsASuccess(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	for _, c := range []struct {
		config config
		output string
		class  turn.Class
	}{
		{asJSONL, `{"text":"half"}` + "\n" + `{"type":"done"}`, turn.ClassUnknown},
		{asJSON, `{"type":"result","result":"Error: quota exceeded"}`, turn.ClassUnknown},
		{asClaude, `{"type":"result","result":"half"}`, turn.ClassUnknown},
		{asJSON, `{"type":"result","subtype":"success","result":"a"}`, ""},
		{asClaude, `{"type":"result","is_error":false,"result":"a"}`, ""},
	} {
		provider := scripted(t, c.config, printing(c.output+"\n")+"; exit 1")
		generic.SetExitWait(provider.Driver, time.Hour)
		if got := worker.Run(provider, driverrig.Say("hi")); got.Class() != c.class {
			t.Errorf("%s: got %+v", c.output, got)
		}
	}
}

func TestAnErrorThatMayBeTheModelsAnswerStartsNoCooldown(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	for _, output := range (words{
		`{"error":{"code":429,"message":"Rate limit reached, retry in 23h"}}`,
		`{"type":"result","is_error":true,"result":"Rate limit reached","api_error_status":429,"session_id":"s"}`,
	}) {
		for exit, want := range map[string]turn.Class{"0": turn.ClassUnknown, "1": turn.ClassRateLimit} {
			provider := custom(t, config{Command: "sh", Args: words{"-c", printing(output) + "; exit " + exit}})
			got := worker.Run(provider, driverrig.Say("hi")).Classified()
			if got == nil || got.Class != want || want == turn.ClassUnknown && !got.RetryAt.IsZero() {
				t.Errorf("%s, exit %s: got %#v", output, exit, got)
			}
		}
	}
}

func TestAFailureIsFreeOfSideEffectsOnlyWhenThatIsProved(t *testing.T) {
	t.Parallel()
	const sessionGone = "; echo No conversation found >&2; exit 1"
	const tooLong = "; echo 400 prompt is too long >&2; exit 1"
	worker := driverrig.NewWorker(t)
	for _, c := range []struct {
		config         config
		script, prompt string
		proved         bool
	}{
		{asJSON, "true", "a\x00b", true},
		{asGemini, replaying("gemini_fail_429", "173"), "hi", true},
		{asGemini, replaying("gemini_missing_key", "41"), "hi", true},
		{asJSON, replaying("gemini_overflow_silent_json", "0"), "hi", true},
		{asJSONL, replaying("codex_too_long", "1"), "hi", true},
		{asText, replaying("codex_resume_unknown_uuid", "1"), "hi", true},
		{asClaude, printing(`{"type":"result","is_error":true,"result":"429"}`), "hi", true},
		{asClaude, printing(`{"type":"tool_call"}` + "\n" + `{"type":"result","is_error":true,"result":"429"}`), "hi",
			false},
		{asJSONL, replaying("codex_fail_429", "1"), "hi", false},
		{asJSON, replaying("gemini_fail_401_json", "145"), "hi", false},
		{asGemini, printing(`{"type":"init"}`) + "; echo 429 >&2; exit 1", "hi", false},
		{asText, "echo 429 >&2; exit 1", "hi", false},
		{asText, `echo "cannot handle: $3" >&2; exit 1`, "my session has expired", false},
		{asJSON, "echo my-cli v1.2" + sessionGone, "hi", true},
		{asText, "echo Welcome to my CLI" + sessionGone, "hi", true},
		{asJSONL, "echo The Best CLI Ever!" + sessionGone, "hi", true},
		{asJSON, printing(`{"error":"it broke"}`) + sessionGone, "hi", true},
		{asJSONL, printing(`{"type":"error","message":"No conversation found"}`) + "; exit 1", "hi", true},
		{asJSON, "echo my-cli v1.2" + tooLong, "hi", false},
		{asText, "echo I have removed the file." + sessionGone, "hi", false},
		{asJSONL, printing(`{"type":"tool_call","name":"sh"}`) + sessionGone, "hi", false},
		{asJSON, printing(`{"text":"half"}`) + tooLong, "hi", false},
		{asJSONL, replaying("codex_fail_ctx", "1"), "hi", false},
	} {
		ask := driverrig.Say(c.prompt)
		ask.Resume = &backends.Resume{ID: "s"}
		got := worker.Run(scripted(t, c.config, c.script), ask).Classified()
		if got == nil || got.AllToolsReported != c.proved {
			t.Errorf("%s: got %#v", c.script, got)
		}
	}
}

func TestAQuotedPromptDecidesNothing(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	for _, script := range (words{
		`printf 'user\n%s\nboom\n' "$3" >&2`, `printf 'cannot handle: %s\n' "$3" >&2`, `printf %s "$3"`,
	}) {
		for _, prompt := range (words{
			"my login is broken", "insufficient_quota retry in 23h", "No conversation found", "see\nError: 429",
			"It says:\n" + `{"error":{"code":429,"message":"slow"}}`,
		}) {
			ask := driverrig.Say(prompt)
			ask.Resume = &backends.Resume{ID: "s"}
			got := worker.Run(scripted(t, asJSON, script+"; exit 1"), ask).Classified()
			if got == nil || got.Class != turn.ClassUnknown || got.SessionLost || !got.RetryAt.IsZero() {
				t.Errorf("%s with %q: got %#v", script, prompt, got)
			}
		}
	}
}

func TestAJSONAnswerCountsOnceAgainstTheLimit(t *testing.T) {
	t.Parallel()
	worker := driverrig.NewWorker(t)
	answer := strings.Repeat("a", 1500)
	for _, c := range []config{asJSON, asJSONL} {
		c.Reliability.OutputLimits.MaxTurnRawChars = 2000
		got := worker.Run(scripted(t, c, printing(`{"text":"`+answer+`"}`)), driverrig.Say("hi"))
		if got.Text != answer {
			t.Errorf("%q: %v", c.Output, got.Err)
		}
	}
}

func BenchmarkGenericTurn(b *testing.B) {
	worker := driverrig.NewWorker(b)
	provider := custom(b, config{Command: "printf",
		Args: words{`{"text":"%s","session_id":"s","usage":{"input_tokens":3}}`}})
	b.ReportAllocs()
	for b.Loop() {
		if got := worker.Run(provider, driverrig.Say("hi")); got.Text != "hi" {
			b.Fatal(got)
		}
	}
}
