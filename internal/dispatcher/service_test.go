package dispatcher_test

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

// start returns a dispatcher whose fleet has no worker yet, so that its turns stay queued.
func start(t *testing.T, changes ...testfleet.Setting) (*testfleet.Harness, *dispatcher.Service) {
	t.Helper()
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{})
	return fleet, fleet.Dispatcher(changes...).Service
}

func request(conversation, message string) turn.Request {
	return turn.Request{Conversation: conversation, Key: message, Model: "stub-cli/m", Message: message}
}

func requireRefusal(t *testing.T, err error, code turn.Code) {
	t.Helper()
	if err == nil || turn.AsRefusal(err).Code != code {
		t.Errorf("want the refusal %s, got %v", code, err)
	}
}

func TestARepeatGetsItsTurnEvenWhenANewOneIsRefused(t *testing.T) {
	fleet, service := start(t, func(s *settings.Settings) { s.Limits.WaitingTurns = 1 })
	first := fleet.Operator().Submit(request("c", "one"))

	_, err := service.Submit(check.Context(t), turn.Operator, request("c", "two"))
	requireRefusal(t, err, turn.CodeQueueFull)
	repeated, err := service.Submit(check.Context(t), turn.Operator, request("c", "one"))
	check.Must(t, err)
	check.Equal(t, repeated.ID, first.ID)

	changed := request("c", "one")
	changed.Message = "another body"
	_, err = service.Submit(check.Context(t), turn.Operator, changed)
	requireRefusal(t, err, turn.CodeKeyReused)
}

func TestAnAccountReachesNothingOfAnother(t *testing.T) {
	fleet, service := start(t)
	ctx := check.Context(t)
	id := fleet.Operator().Submit(request("c", "private")).ID
	check.Must(t, service.SetHint(ctx, turn.Operator, "name", []byte("private")))

	_, err := service.Get(ctx, "other", id)
	requireRefusal(t, err, turn.CodeNotFound)
	_, err = service.Cancel(ctx, "other", id)
	requireRefusal(t, err, turn.CodeNotFound)
	_, err = service.Watch(ctx, "other", id, turn.Cursor{})
	requireRefusal(t, err, turn.CodeNotFound)
	_, err = service.List(ctx, "other", turn.Query{Account: turn.EveryAccount})
	requireRefusal(t, err, turn.CodeForbidden)
	hint, err := service.Hint(ctx, "other", "name")
	check.Must(t, err)
	check.Equal(t, len(hint), 0)
}

func TestPagesHoldOpenTurnsAndThenFinishedOnesNewestFirst(t *testing.T) {
	fleet, service := start(t)
	ctx, operator := check.Context(t), fleet.Operator()
	for _, message := range []string{"open-1", "done-1", "open-2", "done-2", "open-3", "done-3"} {
		id := operator.Submit(request(message, message)).ID
		if strings.HasPrefix(message, "done") {
			_, err := service.Cancel(ctx, turn.Operator, id)
			check.Must(t, err)
		}
	}
	list := func(query turn.Query) string {
		var previews []string
		query.Limit = 2
		for listed, err := range operator.Client.All(ctx, query) {
			check.Must(t, err)
			previews = append(previews, listed.Preview)
		}
		return strings.Join(previews, " ")
	}
	check.Equal(t, list(turn.Query{}), "open-3 open-2 open-1 done-3 done-2 done-1")
	check.Equal(t, list(turn.Query{Forward: true}), "done-1 done-2 done-3")
	check.Equal(t, list(turn.Query{Conversation: "open-2"}), "open-2")

	_, err := service.List(ctx, turn.Operator, turn.Query{Forward: true, Cursor: "o5"})
	requireRefusal(t, err, turn.CodeInvalid)
}

func TestATurnIsReplayedOnceAndNotAfterAForget(t *testing.T) {
	fleet, service := start(t)
	ctx, operator := check.Context(t), fleet.Operator()
	original := operator.Submit(request("c", "hello"))
	replay := turn.Replay{ID: original.ID}
	_, err := service.Replay(ctx, turn.Operator, replay)
	requireRefusal(t, err, turn.CodeConflict)

	_, err = service.Cancel(ctx, turn.Operator, original.ID)
	check.Must(t, err)
	first, err := service.Replay(ctx, turn.Operator, replay)
	check.Must(t, err)
	second, err := service.Replay(ctx, turn.Operator, replay)
	check.Must(t, err)
	check.Equal(t, second.Skipped, turn.SkipReplayed)
	check.Equal(t, second.Turn.ID, first.Turn.ID)

	// The forget can end only once it has cancelled the queued replay, since there is no worker.
	forget, err := service.Forget(ctx, turn.Operator, turn.Target{Conversation: "c"})
	check.Must(t, err)
	operator.Succeeds(forget.ID)
	_, err = service.Replay(ctx, turn.Operator, replay)
	requireRefusal(t, err, turn.CodeNotFound)
}

func TestAPausedProviderHoldsItsTurnsAndSaysSo(t *testing.T) {
	fleet, service := start(t)
	ctx, operator := check.Context(t), fleet.Operator()
	_, err := service.Pause(ctx, turn.Operator, "stub-cli")
	check.Must(t, err)
	fleet.Worker("worker")
	held := operator.Submit(request("c", "hello"))
	check.Equal(t, held.Waiting, "waiting: stub-cli is paused; run: turnpike resume stub-cli")

	_, err = service.Resume(ctx, turn.Operator, "stub-cli")
	check.Must(t, err)
	check.Equal(t, operator.Succeeds(held.ID).Text, "echo: hello")
}
