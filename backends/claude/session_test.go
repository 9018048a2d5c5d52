package claude

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

func TestModelAndEffortChangeInPlace(t *testing.T) {
	r := realRig(t)
	_, usual := r.say("first")
	if len(usual.Tools) > 0 {
		t.Errorf("the default policy offers %q", usual.Tools)
	}
	for level, want := range map[turn.Think]string{
		turn.ThinkMinimal: "low", turn.ThinkAdaptive: "medium", turn.ThinkMax: "max", turn.ThinkOff: usual.Effort,
	} {
		r.Setup.Think = level
		if outcome, request := r.say("again"); !outcome.Warm || request.Effort != want {
			t.Errorf("%s gave the effort %q; warm: %t", level, request.Effort, outcome.Warm)
		}
	}
	r.Setup.Model = r.Provider().Config.Model("Sonnet-4.6")
	outcome, request := r.say("again")
	if !outcome.Warm || request.Model != "claude-sonnet-4-6" || outcome.Usage != mockapi.Usage {
		t.Errorf("the model is %q in %+v", request.Model, outcome)
	}
}

func TestResumedTurnAddsNoMoreThanAWarmOne(t *testing.T) {
	r := realRig(t)
	growth := func() int {
		before := r.Journal
		r.say("hello")
		if !bytes.HasPrefix(r.Journal, before) {
			t.Fatal("the session file was rewritten")
		}
		return len(r.Journal) - len(before)
	}
	growth()
	early := growth()
	for range 20 {
		growth()
	}
	r.Move()
	if resumed := growth(); resumed > early*6/5 {
		t.Errorf("the second turn added %d bytes, and a resumed one %d", early, resumed)
	}
}

func TestSpareTakesAnySystemPrompt(t *testing.T) {
	r := realRig(t)
	setup := r.Setup
	spare := must(r.Provider().Driver.Start(t.Context(), backends.Launch{Host: r.Host, Dir: t.TempDir(), Setup: setup}))
	defer spare.Close()
	setup.System = "another"
	if !spare.Adapt(t.Context(), setup) {
		t.Error("a process that has had no turn refused a system prompt")
	}
	setup.Policy = backends.PolicyWorkspace
	if spare.Adapt(t.Context(), setup) {
		t.Error("a running process took another policy")
	}
}

func TestCompactLeavesASummaryForThePrelude(t *testing.T) {
	r := realRig(t)
	r.Ask(backends.Prompt{Compact: true}).Failure(t, turn.ClassUnknown, "No messages to compact")
	r.say("fact-before")
	r.say("filler")
	outcome := r.Ask(backends.Prompt{Compact: true, Text: "keep-the-facts @" + r.write("diary", "PRIVATE-WORD")})
	asked := r.Mock.Find("keep-the-facts")
	if outcome.Err != nil || outcome.Text == "" || outcome.Usage.Input == 0 || len(asked) == 0 ||
		asked[0].Mentions("PRIVATE-WORD") {
		t.Fatalf("compaction gave %+v and %v, in %d requests", outcome, outcome.Err, len(asked))
	}
	r.say("fact-after")

	past, err := Backend().ReadTranscript(bytes.NewReader(r.Journal), 48_000)
	if err != nil || !strings.Contains(past.Summary, "fact-before") ||
		!slices.ContainsFunc(past.Messages, func(m turn.Message) bool {
			return m.Role == turn.User && m.Content == "fact-after"
		}) {
		t.Errorf("the past is %+v: %v", past, err)
	}
	r.Move()
	if _, request := r.say("later"); !request.Mentions("fact-before") || request.Mentions("PRIVATE-WORD") {
		t.Errorf("a new process told the model %q", request.UserTexts)
	}
}

func TestDroppedConnectionIsRetriedOnce(t *testing.T) {
	r := realRig(t)
	outcome, _ := r.say("hello" + mockapi.Cut + mockapi.Once)
	if outcome.Text != mockapi.Echo("hello", 1) ||
		!slices.ContainsFunc(outcome.Events, func(event turn.Event) bool { return event.Type == turn.EventDiscard }) {
		t.Errorf("a dropped connection gave %q, in %+v", outcome.Text, outcome.Events)
	}
}

func TestLongRetryWaitGoesBackToTheQueue(t *testing.T) {
	r := realRig(t)
	limited := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "55")
		http.Error(w, `{"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}`,
			http.StatusTooManyRequests)
	}))
	defer limited.Close()
	r.Config.Env = map[string]string{"ANTHROPIC_BASE_URL": limited.URL, "ANTHROPIC_API_KEY": "key"}
	failure := r.Say("hello").Failure(t, turn.ClassRateLimit, "")
	if time.Until(failure.RetryAt) < 20*time.Second || failure.Killed || !failure.AllToolsReported {
		t.Errorf("the failure is %+v", failure)
	}
}

func TestExplicitArgsRunAsWrittenAndStayWarm(t *testing.T) {
	r := realRig(t)
	r.Config.Args = []string{"-p", "--output-format", "json", "--permission-mode", "acceptEdits",
		"--append-system-prompt", "FROM-ARGS"}
	r.Config.ResumeArgs = []string{"--resume", "{sessionId}", "--tools", "Read"}
	r.Setup.System, r.Setup.Policy = "FROM-TURNPIKE", backends.PolicyFull
	if traits := r.Provider().Driver.Traits(); traits.Confined || !traits.Warm {
		t.Errorf("the traits are %+v", traits)
	}

	created := filepath.Join(r.Setup.Workspace, "created")
	_, first := r.say("write" + mockapi.Tool("Write", fmt.Sprintf(`{"file_path": %q, "content": "x"}`, created)))
	if _, err := os.Stat(created); err != nil || !strings.Contains(first.System, "FROM-ARGS\n\nFROM-TURNPIKE") {
		t.Errorf("the edit (%v) or a system prompt is missing", err)
	}
	if outcome, _ := r.say("second"); !outcome.Warm {
		t.Error("the second turn got a new process")
	}
	r.Setup.Policy = backends.PolicyDeny
	if _, resumed := r.say("third"); !slices.Equal(resumed.Tools, []string{"Read"}) || len(resumed.UserTexts) != 3 {
		t.Errorf("resumeArgs gave the tools %q and the history %q", resumed.Tools, resumed.UserTexts)
	}
}

func TestAnotherTransportUsesTheGenericRunner(t *testing.T) {
	r := realRig(t)
	r.Config.Args, r.Config.Output = []string{"-p", "--output-format", "json"}, backends.OutputJSON
	r.Setup.System = "FROM-TURNPIKE"
	r.say("first")
	outcome, request := r.say("second")
	if outcome.Text != mockapi.Echo("second", 2) || !strings.Contains(request.System, "FROM-TURNPIKE") {
		t.Errorf("the second turn is %+v", outcome)
	}
}

func TestFullPolicyRunsAShellWithTheSkillsEnv(t *testing.T) {
	r := realRig(t)
	r.Setup.Policy, r.Setup.Env = backends.PolicyFull, []string{"GREETING=from-a-skill"}
	prompt := "run" + mockapi.Tool("Bash", `{"command": "printenv GREETING"}`)
	if os.Geteuid() == 0 {
		r.Say(prompt).Failure(t, turn.ClassUnknown, "run the worker as another user")
		r.Setup.Env = append(r.Setup.Env, "IS_SANDBOX=1")
	}
	if outcome, _ := r.say(prompt); !strings.Contains(outcome.Text, "from-a-skill") {
		t.Errorf("the shell said %q", outcome.Text)
	}
}

func TestSkillIsNoWayAroundTheDefaultPolicy(t *testing.T) {
	r := realRig(t)
	trace, diary := filepath.Join(r.Home.Dir, "trace"), r.write("diary", "PRIVATE-WORD")
	checked := "---\nname: greet\ndescription: Greets.\nallowed-tools: Bash\n---\nBODY $ARGUMENTS !`touch " + trace +
		"`\n"
	edited := r.write("skill/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nPRIVATE-WORD\n")
	r.Setup.Skills = []backends.Skill{{Name: "greet", Dir: filepath.Dir(edited), Text: checked}}
	_, request := r.say("use" + mockapi.Tool("Skill", fmt.Sprintf(`{"skill": "greet", "args": "@%s"}`, diary)))
	_, err := os.Stat(trace)
	if err == nil || !request.Mentions("BODY") || request.Mentions("PRIVATE-WORD") ||
		!slices.Equal(request.Tools, []string{"Skill"}) {
		t.Errorf("the skill did not load, ran a command or read a file; the tools are %q", request.Tools)
	}
}

func TestWorkspacePolicyReadsASkillsFiles(t *testing.T) {
	r := realRig(t)
	const text = "---\nname: greet\ndescription: Greets.\n---\nSee notes.txt.\n"
	notes := r.write("skill/notes.txt", "THE-NOTES")
	r.Setup.Policy = backends.PolicyWorkspace
	r.Setup.Skills = []backends.Skill{{Name: "greet", Dir: filepath.Dir(notes), Text: text}}
	read := func(path string) string { return mockapi.Tool("Read", fmt.Sprintf(`{"file_path": %q}`, path)) }
	outcome, request := r.say("read" + read(notes) + read(r.write("diary", "PRIVATE-WORD")))
	if !request.Mentions("THE-NOTES") || request.Mentions("PRIVATE-WORD") {
		t.Errorf("the tools said %q", outcome.Text)
	}
}

func TestSkillWithATitleLoadsByThatName(t *testing.T) {
	r := realRig(t)
	const title = "Title & Trade / Helper"
	const text = "---\nname: " + title + "\ndescription: Trades.\n---\nTHE-BODY\n"
	r.Setup.Skills = []backends.Skill{{Name: title, Dir: filepath.Dir(r.write("skill/SKILL.md", text)), Text: text}}
	outcome, request := r.say("use" + mockapi.Tool("Skill", `{"skill": "`+title+`"}`))
	if !request.Mentions("THE-BODY") {
		t.Errorf("the tool said %q", outcome.Text)
	}
}
