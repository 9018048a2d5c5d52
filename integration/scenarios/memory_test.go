package scenarios

import (
	"net/http"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/watch"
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
