package integration

import (
	"errors"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

const (
	retryCount     = "X-Stainless-Retry-Count"
	idempotencyKey = "Idempotency-Key"
)

// complete sends a chat that is not streamed.
func (c httpCaller) complete(body object, headers ...string) httpReply {
	c.t.Helper()
	return c.call("POST /v1/chat/completions", body, headers...)
}

// stream sends a streamed chat, and returns once text has come.
func (c httpCaller) stream(body object, headers ...string) httpReply {
	c.t.Helper()
	body["stream"] = true
	reply := c.complete(body, headers...)
	for chunk := (openai.ChatCompletionChunk{}); len(chunk.Choices) == 0 || chunk.Choices[0].Delta.Content == ""; {
		reply.decode(reply.frame()["data"], &chunk)
	}
	return reply
}

func (r httpReply) turnID() turn.ID { return turn.ID(r.Header.Get("X-Request-Id")) }

// answeredBy requires an answer, and returns its turn's id.
func (r httpReply) answeredBy() turn.ID {
	r.t.Helper()
	bodyOf[openai.ChatCompletion](r, http.StatusOK)
	return r.turnID()
}

// streamError reads a stream that must end with an error and then [DONE].
func (r httpReply) streamError() httpProblem {
	r.t.Helper()
	for {
		var chunk struct{ Error *httpProblem }
		if r.decode(r.frame()["data"], &chunk); chunk.Error != nil {
			if last := r.frame(); last["data"] != "[DONE]" || r.frame() != nil {
				r.t.Errorf("%v follows the error", last)
			}
			return *chunk.Error
		}
	}
}

func (w *world) requireStarts(text string, want int) {
	w.t.Helper()
	if got := len(w.steps("start", text)); got != want {
		w.t.Errorf("%q ran %d times, want %d", text, got, want)
	}
}

// withFallback makes flaky-cli the primary model, with echo-cli behind it.
func (w *world) withFallback() {
	w.addStub("flaky-cli", func(c *backends.Config) { c.SideEffects = new(false) })
	w.set("agents.defaults.model", object{"primary": "flaky-cli/m", "fallbacks": []string{"echo-cli/demo"}})
}

func TestChatFallsBackButNeverSplices(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.withFallback()
	server := w.serve()
	api, chat := server.httpAs(operatorToken), server.chatAs(operatorToken, "flaky-cli/m")

	cut := api.stream(chatBody("flaky-cli/m", "GATE:splice FAIL:busy"))
	w.open("splice")
	if problem := cut.streamError(); problem.Code != "attempt_changed" || problem.Turn != cut.turnID() || !strings.Contains(problem.Message, string(problem.Turn)) {
		t.Errorf("got %+v", problem)
	}
	if ended := api.wait(cut.turnID()); ended.State != turn.Succeeded {
		t.Errorf("the turn did not go on: %s", dump(ended))
	}
	// A caller that is sent nothing early gets the fallback's answer alone.
	if whole := bodyOf[openai.ChatCompletion](api.complete(chatBody("flaky-cli/m", "FAIL:busy")), http.StatusOK); whole.Model != "echo-cli/demo" {
		t.Errorf("got %s", whole.RawJSON())
	}

	chat.say("before")
	must(t, w.stub.Break("flaky-cli", "API Error: 529 overloaded"))
	if answer, _ := chat.say("during"); answer.Model != "echo-cli/demo" {
		t.Errorf("got %s", dump(answer))
	}

	// The primary is told all of a long chat that only its fallback has heard.
	long, opening := server.chatAs(operatorToken, "flaky-cli/m"), strings.Repeat("long ", 12_000)
	long.Messages = append(long.Messages, openai.UserMessage(opening), openai.AssistantMessage("Quite."))
	long.say("stand in")
	must(t, w.stub.Break("flaky-cli", ""))
	long.say("back again")
	w.seeds("back again", opening)
}

func TestChatFailuresHaveRealStatuses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.serve()
	api, chat := server.httpAs(operatorToken), server.chatAs(operatorToken, "stub-cli/m")
	fails := func(status int, class turn.Class) http.Header {
		t.Helper()
		_, err := chat.read(chat.open("doomed"))
		failure, ok := errors.AsType[*openai.Error](err)
		if !ok || failure.StatusCode != status || failure.Code != string(class) {
			t.Fatalf("got %v, want %d for %s", err, status, class)
		}
		return failure.Response.Header
	}

	late := api.stream(chatBody("stub-cli/m", "GATE:late FAIL:busy"))
	w.open("late")
	if problem := late.streamError(); problem.Code != string(turn.ClassOverloaded) {
		t.Errorf("got %+v", problem)
	}

	chat.say("opener")
	must(t, w.stub.Break("stub-cli", "API Error: 529 overloaded"))
	fails(http.StatusServiceUnavailable, turn.ClassOverloaded)
	must(t, w.stub.Break("stub-cli", ""))
	chat.say("recovered")
	w.extends("recovered")

	must(t, w.stub.Break("stub-cli", "API Error: 429 rate limit exceeded"))
	for range 2 {
		if seconds, _ := strconv.Atoi(fails(http.StatusTooManyRequests, turn.ClassRateLimit).Get("Retry-After")); seconds < 1 {
			t.Errorf("Retry-After is %d", seconds)
		}
	}
}

func TestHangingUpCancelsUnlessThereIsAKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := w.serve().httpAs(operatorToken)

	body := chatBody("stub-cli/m", "GATE:gone")
	keyed, unkeyed := api.stream(body, idempotencyKey, "kept"), api.stream(body)
	keyed.hangUp()
	unkeyed.hangUp()
	if ended := api.wait(unkeyed.turnID()); ended.State != turn.Cancelled {
		t.Errorf("got %s", dump(ended))
	}
	rejoined := api.stream(body, idempotencyKey, "kept")
	w.open("gone")
	if rest := rejoined.text(http.StatusOK); rejoined.turnID() != keyed.turnID() || !strings.Contains(rest, `"finish_reason":"stop"`) {
		t.Errorf("turn %s went on as %s with %s", keyed.turnID(), rejoined.turnID(), rest)
	}
}

func TestARetryJoinsTheTurnOfADispatcherThatStopped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	staying, leaving := w.serve(), w.dispatcher("TURNPIKE_DRAIN=1s")
	body := chatBody("serial-cli/m", "GATE:moved")
	first := leaving.httpAs(operatorToken).stream(body, retryCount, "0")
	leaving.stop()
	retry := staying.httpAs(operatorToken).stream(body, retryCount, "1")
	w.open("moved")
	if rest := retry.text(http.StatusOK); retry.turnID() != first.turnID() || !strings.Contains(rest, `"finish_reason":"stop"`) {
		t.Errorf("turn %s went on as %s with %s", first.turnID(), retry.turnID(), rest)
	}
}

func TestARepeatedKeyReturnsTheFirstTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := w.grantToken("webui")
	server := w.serve()
	api := server.httpAs(operatorToken)
	texts := []string{"one", "echo: one", "two", "echo: two", "three"}
	send := func(messages int) turn.ID {
		t.Helper()
		return api.complete(chatBody("stub-cli/m", texts[:messages]...), idempotencyKey, "key "+strconv.Itoa(messages)).answeredBy()
	}
	first, second := send(1), send(3)
	send(5)
	w.extends("two")
	w.extends("three")

	streams, err := jetstream.New(w.connect())
	must(t, err)
	hints, err := streams.Stream(within(t), "turnpike_hints")
	must(t, err)
	for range 2 {
		if send(1) != first || send(3) != second {
			t.Error("a repeated key led to another turn")
		}
		must(t, hints.Purge(within(t)))
	}
	w.requireStarts("", 3)

	reused := api.complete(chatBody("stub-cli/m", "other"), idempotencyKey, "key 3")
	if reused.refused(http.StatusConflict, string(second)); reused.Header.Get("X-Should-Retry") != "false" {
		t.Error("an SDK would retry the refusal")
	}
	if theirs := server.httpAs(token).complete(chatBody("stub-cli/m", "one"), idempotencyKey, "key 1").answeredBy(); theirs.Account() != "webui" {
		t.Errorf("another account's key led to %s", theirs)
	}
}

func TestACountedRetryJoinsOrStartsAnew(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server := w.serve()
	api := server.httpAs(operatorToken)

	// The Go client loses a finished answer on the way, and retries by itself.
	lost := false
	server.chatAs(operatorToken, "stub-cli/m", option.WithMaxRetries(1), option.WithMiddleware(
		func(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			response, err := next(request)
			if err != nil || lost {
				return response, err
			}
			_, err = io.Copy(io.Discard, response.Body)
			lost = true
			return nil, errors.Join(io.ErrUnexpectedEOF, err, response.Body.Close())
		})).say("finished")
	w.requireStarts("finished", 1)
	api.complete(chatBody("stub-cli/m", "finished"), retryCount, "0").answeredBy()
	w.requireStarts("finished", 2)

	// The first try's connection drops only after the retry has joined.
	open := chatBody("stub-cli/m", "GATE:open")
	first := api.stream(open, retryCount, "0")
	retry := api.stream(open, retryCount, "1")
	first.hangUp()
	abandoned := chatBody("stub-cli/m", "GATE:abandoned")
	gone := api.stream(abandoned, retryCount, "0")
	gone.hangUp()
	api.wait(gone.turnID())
	w.open("open")
	if rest := retry.text(http.StatusOK); retry.turnID() != first.turnID() || !strings.Contains(rest, `"finish_reason":"stop"`) {
		t.Errorf("turn %s went on as %s with %s", first.turnID(), retry.turnID(), rest)
	}
	if api.stream(abandoned, retryCount, "1").turnID() == gone.turnID() {
		t.Error("the retry joined a cancelled turn")
	}

	// serial-cli may have side effects, which count once it is killed but not when it reports an error.
	must(t, w.stub.Break("serial-cli", "API Error: 529 overloaded"))
	api.complete(chatBody("serial-cli/m", "mended"), retryCount, "0").refused(http.StatusServiceUnavailable, "overloaded")
	must(t, w.stub.Break("serial-cli", ""))
	api.complete(chatBody("serial-cli/m", "mended"), retryCount, "1").answeredBy()
	for count := range 2 {
		reply := api.complete(chatBody("serial-cli/m", "DIE"), retryCount, strconv.Itoa(count))
		if problem := reply.refused(http.StatusBadGateway, "turn"); problem.Code != string(turn.ClassInterrupted) || reply.Header.Get("X-Should-Retry") != "false" {
			t.Errorf("got %+v with %v", problem, reply.Header)
		}
	}
	w.requireStarts("DIE", 1)
}

func TestTheNpmClientHoldsAChat(t *testing.T) {
	t.Parallel()
	commands := realcli.Require(t)
	w := newWorld(t)
	w.withFallback()
	must(t, w.stub.Break("flaky-cli", "API Error: 529 overloaded"))
	must(t, w.stub.Break("serial-cli", "API Error: 429 rate limit exceeded"))
	server := w.serve()

	node := exec.CommandContext(within(t), "node", "testdata/openai_chat.cjs")
	node.Env = []string{"NODE_PATH=" + filepath.Dir(commands), "OPENAI_BASE_URL=" + server.url + "/v1", "OPENAI_API_KEY=" + operatorToken}
	if printed, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}
	w.extends("second")
	if prompt := w.seeds("edited", "echo: first"); strings.Contains(prompt, "echo: second") {
		t.Errorf("the edit kept an undone turn: %s", prompt)
	}
	w.extends("retried")
	w.requireStarts("retried", 1)
}
