package scenarios

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/turn"
)

func TestAChatsUserAndPriorityGoOnItsTurn(t *testing.T) {
	t.Parallel()
	api := asOperator(t, newFleet(t).Serve())
	long := strings.Repeat("é", 500)
	for _, test := range []struct {
		field, value string
		headers      []string
		user         string
		priority     turn.Priority
	}{
		{"user", "ann", []string{"X-User-Id", "7"}, "ann", ""},
		{"safety_identifier", "bob", []string{"X-Turnpike-Priority", "Batch"}, "bob", turn.PriorityBatch},
		{"service_tier", "flex", []string{"X-OpenWebUI-User-Id", "7"}, "7", turn.PriorityBatch},
		{"user", long, nil, turn.Hash(long), ""},
	} {
		body := httpcaller.ChatBody("serial-cli/m", "hello")
		body[test.field] = test.value
		got := api.Get(api.Complete(body, test.headers...).AnsweredBy())
		check.Equal(t, got.User, test.user)
		check.Equal(t, got.Priority, test.priority)
	}
	api.Complete(httpcaller.ChatBody("serial-cli/m", "hello"), "X-Turnpike-Priority", "urgent").
		Refused(http.StatusBadRequest, "X-Turnpike-Priority")
}

func TestAChatWithTooManyPartsIsRefused(t *testing.T) {
	t.Parallel()
	body := httpcaller.ChatBody("serial-cli/m")
	body["messages"] = []map[string]any{{"role": "user", "content": make([]struct{}, turn.MaxArrayItems)}}
	asOperator(t, newFleet(t).Serve()).Complete(body).Refused(http.StatusRequestEntityTooLarge, "too many items")
}

func TestAnotherAccountsOutputDoesNotCostALateWatcherItsText(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	id := api.Submit(turn.Request{Model: "serial-cli/m", Message: "GATE:late"}).ID
	early := api.Watch(id)
	said, _ := early.Deltas(func(text string) bool { return text != "" })
	early.HangUp()

	// A store of the test's own stands in for the worker of a loud account.
	store, err := jetstream.New(f.Connect(), turn.DefaultNamespace, zerolog.Nop())
	check.Must(t, err)
	deltas := testfleet.NewStreams(t, f.Connect).Get("turnpike_deltas")
	for range 300 {
		store.Publish("loud.a.b", turn.Event{Type: turn.EventDelta, Text: strings.Repeat("x", 64<<10)})
	}
	check.Must(t, store.CheckConnection())
	check.Eventually(t, "the turn's events to be pushed out", func() bool {
		_, err := deltas.GetLastMsgForSubject(check.Context(t), id.LiveSubject(turn.DefaultNamespace))
		return err != nil
	})
	// A new dispatcher has read nothing of the turn yet.
	late := asOperator(t, f.Dispatcher()).Watch(id)
	got, _ := late.Deltas(func(text string) bool { return len(text) >= len(said) })
	if said == "" || !strings.HasPrefix(got, said) {
		t.Errorf("got %q after %q", got, said)
	}
	late.HangUp()
	f.Stub.Open("late")
}

func TestLateWatchersShareOneSubscriptionAndGetAllTheText(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	api := asOperator(t, f.Serve())
	const size = 1_000_000
	id := api.Submit(turn.Request{Model: "serial-cli/m", Message: "BYTES:1000000"}).ID
	whole := api.Wait(id).Text
	var watchers []httpcaller.Reply
	for range 4 {
		watchers = append(watchers, api.Watch(id))
	}
	for _, watcher := range watchers {
		text, done := watcher.Deltas(nil)
		if len(whole) < size || text != whole || done.Turn.Text != whole {
			t.Errorf("got %d bytes of deltas and %d at the end, of %d", len(text), len(done.Turn.Text), len(whole))
		}
	}

	conn := f.Connect()
	feed := watch.Feed{Conn: conn, Namespace: turn.DefaultNamespace}
	for range 50 {
		watcher, err := feed.Watch(id, turn.Cursor{})
		check.Must(t, err)
		defer watcher.Close()
	}
	check.Equal(t, conn.NumSubscriptions(), 1)
}
