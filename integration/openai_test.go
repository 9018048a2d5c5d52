package integration

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
)

func TestChatOnTheRealClaudeIsWarmFromItsSecondTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mock := w.mock()
	home := w.login("a", mock, realcli.Claude, "key-a")
	server := w.serve(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+realcli.Claude.Provider)...)
	chat := server.httpAs(testfleet.OperatorToken).Chat(modelOf(realcli.Claude))
	chat.Params.ReasoningEffort = openai.ReasoningEffortHigh

	chat.Say("first words")
	answer, second := chat.Say("second words" + mockapi.Think)
	if second.Text != mockapi.Echo("second words", 2) || second.Session == nil || !second.Session.Warm {
		t.Errorf("got %s", check.Dump(second))
	}
	usage := answer.Usage
	if usage.PromptTokens != mockapi.Usage.Input+mockapi.Usage.CacheRead ||
		usage.PromptTokensDetails.CachedTokens != mockapi.Usage.CacheRead {
		t.Errorf("got the usage %s", check.Dump(usage))
	}
	request := mock.Find("second words")[0]
	if request.Count("first words") != 1 || request.Effort != "high" {
		t.Errorf("the model got %q with the effort %q", request.UserTexts, request.Effort)
	}

	_, edited := chat.Fork(2).Say("edited words")
	request = mock.Find("edited words")[0]
	forked := edited.Session.Resumed && edited.Session.Portable && edited.Conversation != second.Conversation
	if !forked || request.Count("first words") != 1 || request.Mentions("second words") {
		t.Errorf("after the edit the model got %q", request.UserTexts)
	}
}

func TestARetryJoinsTheTurnOfADispatcherThatStopped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	staying, leaving := w.serve(), w.dispatcher("TURNPIKE_DRAIN=1s")
	body := httpcaller.ChatBody("serial-cli/m", "GATE:moved")
	first := leaving.httpAs(testfleet.OperatorToken).Stream(body, httpcaller.RetryCount, "0")
	leaving.stop()
	retry := staying.httpAs(testfleet.OperatorToken).Stream(body, httpcaller.RetryCount, "1")
	w.stub.Open("moved")
	rest := retry.Text(http.StatusOK)
	if retry.TurnID() != first.TurnID() || !strings.Contains(rest, `"finish_reason":"stop"`) {
		t.Errorf("turn %s went on as %s with %s", first.TurnID(), retry.TurnID(), rest)
	}
}

func TestTheNpmClientHoldsAChat(t *testing.T) {
	t.Parallel()
	commands := realcli.Require(t)
	w := newWorld(t)
	w.config.AddStub("flaky-cli", testfleet.Harmless)
	w.config.SetModels("flaky-cli/m", "echo-cli/demo")
	w.stub.Break("flaky-cli", "API Error: 529 overloaded")
	w.stub.Break("serial-cli", "API Error: 429 rate limit exceeded")
	server := w.serve()

	node := exec.CommandContext(check.Context(t), "node", "testdata/openai_chat.cjs")
	node.Env = []string{
		"NODE_PATH=" + filepath.Dir(commands), "OPENAI_BASE_URL=" + server.url + "/v1",
		"OPENAI_API_KEY=" + testfleet.OperatorToken,
	}
	printed, err := node.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	w.stub.WantResumed("second")
	prompt := w.stub.WantNewSession("edited", "echo: first")
	if strings.Contains(prompt, "echo: second") {
		t.Errorf("the edit kept an undone turn: %s", prompt)
	}
	w.stub.WantResumed("retried")
	w.stub.WantStarts("retried", 1)
}
