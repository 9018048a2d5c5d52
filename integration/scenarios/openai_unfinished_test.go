package scenarios

import (
	"net/http"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/stub"
)

// In these chats an empty text stands where the assistant gave no answer. A run of serial-cli that is killed counts
// as having acted.
func TestChatIsToldOfAMessageThatActedWithoutAnAnswer(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	const model, warning = "serial-cli/m", "check before repeating it"
	interrupt := func(texts ...string) {
		t.Helper()
		api.Complete(httpcaller.ChatBody(model, texts...)).Refused(http.StatusBadGateway, "side effects")
	}
	lastStart := func() stub.Step {
		starts := f.Stub.Steps("start", "")
		return starts[len(starts)-1]
	}
	// requireTold requires that the model was warned, and saw each message once.
	requireTold := func(warnings int, texts ...string) {
		t.Helper()
		api.Complete(httpcaller.ChatBody(model, texts...)).AnsweredBy()
		prompt := lastStart().Prompt
		if strings.Count(prompt, warning) != warnings {
			t.Errorf("want %d warnings after %.40q, got the prompt %.2000q", warnings, texts, prompt)
		}
		for _, text := range texts {
			if strings.HasPrefix(text, "job") && strings.Count(prompt, text) != 1 {
				t.Errorf("want %q once, got the prompt %.2000q", text, prompt)
			}
		}
	}

	// The chat's first message, and then a regenerate of the answer that followed it.
	interrupt("job-a DIE")
	requireTold(1, "job-a DIE", "", "job-b")
	requireTold(1, "job-a DIE", "", "job-b")

	// A later message, in the chat's own session.
	api.Complete(httpcaller.ChatBody(model, "hello")).AnsweredBy()
	interrupt("hello", "echo: hello", "job-c DIE")
	requireTold(1, "hello", "echo: hello", "job-c DIE", "", "job-d")
	if !lastStart().Resumed {
		t.Error("the chat lost its session")
	}

	// Two such messages in a row, and then one that fails without acting.
	interrupt("job-e DIE")
	interrupt("job-e DIE", "", "job-f DIE")
	texts := []string{"job-e DIE", "", "job-f DIE", "", "job-g FAIL:full"}
	api.Complete(httpcaller.ChatBody(model, texts...)).Refused(http.StatusBadRequest, "turn")
	requireTold(2, append(texts, "", "job-h")...)

	// A chat too long to go on without a session.
	long := strings.Repeat("many words ", 5000)
	interrupt(long, "noted", "job-i DIE")
	requireTold(1, long, "noted", "job-i DIE", "", "job-j")

	// The first message is sent again. Once it has an answer, a new chat that starts alike is not warned.
	api.Stream(httpcaller.ChatBody(model, "again GATE:again")).HangUp()
	f.AwaitLog("cancelled a turn whose caller hung up")
	f.Stub.Open("again")
	requireTold(1, "again GATE:again")
	requireTold(0, "again GATE:again")
}
