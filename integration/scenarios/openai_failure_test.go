package scenarios

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestChatFallsBackButNeverSplices(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.AddStub("flaky-cli", testfleet.Harmless)
	f.Config.SetModels("flaky-cli/m", "echo-cli/demo")
	server := f.Serve()
	api, chat := asOperator(t, server), asOperator(t, server).Chat("flaky-cli/m")

	cut := api.Stream(httpcaller.ChatBody("flaky-cli/m", "GATE:splice FAIL:busy"))
	f.Stub.Open("splice")
	problem := cut.StreamError()
	if problem.Code != "attempt_changed" || problem.Turn != cut.TurnID() ||
		!strings.Contains(problem.Message, string(problem.Turn)) {
		t.Errorf("got %+v", problem)
	}
	ended := api.Wait(cut.TurnID())
	if ended.State != turn.Succeeded {
		t.Errorf("the turn did not go on: %s", check.Dump(ended))
	}
	// A caller that is sent nothing early gets the fallback's answer alone.
	whole := httpcaller.Body[openai.ChatCompletion](api.Complete(httpcaller.ChatBody("flaky-cli/m", "FAIL:busy")),
		http.StatusOK)
	if whole.Model != "echo-cli/demo" {
		t.Errorf("got %s", whole.RawJSON())
	}

	chat.Say("before")
	f.Stub.Break("flaky-cli", "API Error: 529 overloaded")
	answer, _ := chat.Say("during")
	if answer.Model != "echo-cli/demo" {
		t.Errorf("got %s", check.Dump(answer))
	}

	// The primary is told all of a long chat that only its fallback has heard.
	long, opening := asOperator(t, server).Chat("flaky-cli/m"), strings.Repeat("long ", 12_000)
	long.Params.Messages = append(long.Params.Messages, openai.UserMessage(opening), openai.AssistantMessage("Quite."))
	long.Say("stand in")
	f.Stub.Break("flaky-cli", "")
	long.Say("back again")
	f.Stub.WantNewSession("back again", opening)
}

func TestChatFailuresHaveRealStatuses(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	server := f.Serve()
	api, chat := asOperator(t, server), asOperator(t, server).Chat("stub-cli/m")
	fails := func(status int, class turn.Class) http.Header {
		t.Helper()
		_, err := chat.Read(chat.Open("doomed"))
		failure, ok := errors.AsType[*openai.Error](err)
		if !ok || failure.StatusCode != status || failure.Code != string(class) {
			t.Fatalf("got %v, want %d for %s", err, status, class)
		}
		return failure.Response.Header
	}

	late := api.Stream(httpcaller.ChatBody("stub-cli/m", "GATE:late FAIL:busy"))
	f.Stub.Open("late")
	problem := late.StreamError()
	if problem.Code != string(turn.ClassOverloaded) {
		t.Errorf("got %+v", problem)
	}

	chat.Say("opener")
	f.Stub.Break("stub-cli", "API Error: 529 overloaded")
	fails(http.StatusServiceUnavailable, turn.ClassOverloaded)
	f.Stub.Break("stub-cli", "")
	chat.Say("recovered")
	f.Stub.WantResumed("recovered")

	f.Stub.Break("stub-cli", "API Error: 429 rate limit exceeded")
	for range 2 {
		seconds, _ := strconv.Atoi(fails(http.StatusTooManyRequests, turn.ClassRateLimit).Get("Retry-After"))
		if seconds < 1 {
			t.Errorf("Retry-After is %d", seconds)
		}
	}
}

func TestHangingUpCancelsUnlessThereIsAKey(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())

	body := httpcaller.ChatBody("stub-cli/m", "GATE:gone")
	keyed, unkeyed := api.Stream(body, httpcaller.IdempotencyKey, "kept"), api.Stream(body)
	keyed.HangUp()
	unkeyed.HangUp()
	ended := api.Wait(unkeyed.TurnID())
	if ended.State != turn.Cancelled {
		t.Errorf("got %s", check.Dump(ended))
	}
	rejoined := api.Stream(body, httpcaller.IdempotencyKey, "kept")
	f.Stub.Open("gone")
	rest := rejoined.Text(http.StatusOK)
	if rejoined.TurnID() != keyed.TurnID() || !strings.Contains(rest, `"finish_reason":"stop"`) {
		t.Errorf("turn %s went on as %s with %s", keyed.TurnID(), rejoined.TurnID(), rest)
	}
}

func TestARepeatedKeyReturnsTheFirstTurn(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	token := f.Config.GrantToken("webui")
	server := f.Serve()
	api := asOperator(t, server)
	texts := []string{"one", "echo: one", "two", "echo: two", "three"}
	send := func(messages int) turn.ID {
		t.Helper()
		body := httpcaller.ChatBody("stub-cli/m", texts[:messages]...)
		return api.Complete(body, httpcaller.IdempotencyKey, "key "+strconv.Itoa(messages)).AnsweredBy()
	}
	first, second := send(1), send(3)
	send(5)
	f.Stub.WantResumed("two")
	f.Stub.WantResumed("three")

	hints := f.Streams.Get("turnpike_hints")
	for range 2 {
		if send(1) != first || send(3) != second {
			t.Error("a repeated key led to another turn")
		}
		check.Must(t, hints.Purge(check.Context(t)))
	}
	f.Stub.WantStarts("", 3)

	reused := api.Complete(httpcaller.ChatBody("stub-cli/m", "other"), httpcaller.IdempotencyKey, "key 3")
	reused.Refused(http.StatusConflict, string(second))
	if reused.Header.Get("X-Should-Retry") != "false" {
		t.Error("an SDK would retry the refusal")
	}
	webui := httpcaller.New(t, server.URL, token)
	theirs := webui.Complete(httpcaller.ChatBody("stub-cli/m", "one"), httpcaller.IdempotencyKey, "key 1").AnsweredBy()
	if theirs.Account() != "webui" {
		t.Errorf("another account's key led to %s", theirs)
	}
}

func TestACountedRetryJoinsOrStartsAnew(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	server := f.Serve()
	api := asOperator(t, server)

	// The Go client loses a finished answer on the way, and retries by itself.
	lost := false
	asOperator(t, server).Chat("stub-cli/m", option.WithMaxRetries(1), option.WithMiddleware(
		func(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			response, err := next(request)
			if err != nil || lost {
				return response, err
			}
			_, err = io.Copy(io.Discard, response.Body)
			lost = true
			return nil, errors.Join(io.ErrUnexpectedEOF, err, response.Body.Close())
		})).Say("finished")
	f.Stub.WantStarts("finished", 1)
	api.Complete(httpcaller.ChatBody("stub-cli/m", "finished"), httpcaller.RetryCount, "0").AnsweredBy()
	f.Stub.WantStarts("finished", 2)

	// The first try's connection drops only after the retry has joined.
	open := httpcaller.ChatBody("stub-cli/m", "GATE:open")
	first := api.Stream(open, httpcaller.RetryCount, "0")
	retry := api.Stream(open, httpcaller.RetryCount, "1")
	first.HangUp()
	abandoned := httpcaller.ChatBody("stub-cli/m", "GATE:abandoned")
	gone := api.Stream(abandoned, httpcaller.RetryCount, "0")
	gone.HangUp()
	api.Wait(gone.TurnID())
	f.Stub.Open("open")
	rest := retry.Text(http.StatusOK)
	if retry.TurnID() != first.TurnID() || !strings.Contains(rest, `"finish_reason":"stop"`) {
		t.Errorf("turn %s went on as %s with %s", first.TurnID(), retry.TurnID(), rest)
	}
	if api.Stream(abandoned, httpcaller.RetryCount, "1").TurnID() == gone.TurnID() {
		t.Error("the retry joined a cancelled turn")
	}

	// serial-cli may have side effects, which count once it is killed but not when it reports an error.
	f.Stub.Break("serial-cli", "API Error: 529 overloaded")
	mended := httpcaller.ChatBody("serial-cli/m", "mended")
	api.Complete(mended, httpcaller.RetryCount, "0").Refused(http.StatusServiceUnavailable, "overloaded")
	f.Stub.Break("serial-cli", "")
	api.Complete(mended, httpcaller.RetryCount, "1").AnsweredBy()
	for count := range 2 {
		reply := api.Complete(httpcaller.ChatBody("serial-cli/m", "DIE"), httpcaller.RetryCount, strconv.Itoa(count))
		problem := reply.Refused(http.StatusBadGateway, "turn")
		if problem.Code != string(turn.ClassInterrupted) || reply.Header.Get("X-Should-Retry") != "false" {
			t.Errorf("got %+v with %v", problem, reply.Header)
		}
	}
	f.Stub.WantStarts("DIE", 1)
}
