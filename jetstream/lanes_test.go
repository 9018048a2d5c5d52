package jetstream

import (
	"fmt"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
)

func TestNarrowedLaneDeliversTheTicketsThatWereOutInOrderAndWithinItsWidth(t *testing.T) {
	t.Parallel()
	for _, change := range []struct {
		from, to int
		paused   bool
	}{{0, 1, false}, {5, 2, false}, {0, 1, true}, {5, 2, true}} {
		t.Run(fmt.Sprint(change), func(t *testing.T) {
			t.Parallel()
			store, ctx := newStore(t), t.Context()
			succeeds := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			pull := func() (tickets []natsjs.Msg) {
				consumer := must(store.api.Consumer(ctx, store.stream(laneArea), "p"))
				for ticket := range must(consumer.FetchNoWait(10)).Messages() {
					tickets = append(tickets, ticket)
				}
				return tickets
			}
			issue := func(seq uint64) {
				succeeds(store.Issue(ctx, lanes.Ticket{Turn: accepted(fmt.Sprint(seq)).Turn.ID, Seq: seq, Lane: "p"}))
			}
			succeeds(store.SetLanes(ctx, map[string]int{"p": change.from}, time.Hour))
			for seq := range uint64(5) {
				issue(seq + 1)
			}
			out := pull()
			check.Equal(t, len(out), 5)
			issue(6)
			succeeds(store.SetPaused(ctx, "p", change.paused))

			succeeds(store.SetLanes(ctx, map[string]int{"p": change.to}, time.Hour))
			want := lanes.Lane{Name: "p", Width: change.to, Lease: time.Hour, Paused: change.paused}
			check.Equal(t, must(store.Lanes(ctx)), []lanes.Lane{want})
			// The holders of all but the first ticket have died, and the scheduler returns their tickets.
			for _, ticket := range out[1:] {
				must(store.request(ctx, ticket.Reply(), []byte("-NAK")))
			}
			if change.paused {
				succeeds(store.SetPaused(ctx, "p", false))
			}

			for next := 1; next <= 6; {
				var tickets []natsjs.Msg
				check.Eventually(t, "more tickets", func() bool {
					tickets = pull()
					return len(tickets) > 0
				})
				if len(tickets) > change.to {
					t.Fatalf("%d tickets are out", len(tickets))
				}
				for _, ticket := range tickets {
					check.Equal(t, ticket.Subject(), fmt.Sprint("test.lane.p.", next))
					if next == 1 {
						ticket = out[0] // Its holder lives, and answers with the receipt that it has.
					}
					succeeds(ticket.DoubleAck(ctx))
					next++
				}
			}
		})
	}
}
