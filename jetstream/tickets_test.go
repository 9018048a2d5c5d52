package jetstream

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

func TestWithdrawingATicketLeavesTheOthersToBeReturned(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	if err := store.SetLanes(ctx, map[string]int{"p": 0}, time.Hour); err != nil {
		t.Fatal(err)
	}
	answers := make(chan *lanes.Delivery, 1)
	puller := must(store.OpenPuller("p", func(delivery *lanes.Delivery) { answers <- delivery }))
	defer puller.Close()
	pull := func() lanes.Delivery {
		for range 30 {
			puller.Pull()
			if delivery := <-answers; delivery != nil {
				return *delivery
			}
		}
		t.Fatal("the lane gave no ticket")
		return lanes.Delivery{}
	}
	for seq := range uint64(2) {
		if err := store.Issue(ctx, lanes.Ticket{Turn: accepted("key").Turn.ID, Seq: seq + 1, Lane: "p"}); err != nil {
			t.Fatal(err)
		}
	}
	kept, withdrawn := pull(), pull()
	if err := store.Withdraw(ctx, withdrawn.Ticket); err != nil {
		t.Fatal(err)
	}
	store.Nak(kept, 0)
	if again := pull(); again.Ticket != kept.Ticket {
		t.Errorf("the lane gave %+v, want %+v", again, kept)
	}
}
