package budget

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

// mustWait reports whether a hold would have to wait. If not, it is kept.
func mustWait(of *Budget, account string, bytes int64) bool {
	refuse := func(int) error { return errors.New("would wait") }
	hold := &Hold{Budget: of, Account: account, BeforeWait: refuse}
	return hold.Cover(context.Background(), bytes) != nil
}

func TestOneAccountLeavesRoomForOthers(t *testing.T) {
	shared := New()
	for _, bytes := range []int64{1 << 40, 5 << 20, 1 << 20, FreeBytes + 1} {
		for !mustWait(shared, "greedy", bytes) {
			continue
		}
	}
	for _, bytes := range []int64{27 << 20, 1 << 20, 100} {
		if mustWait(shared, "other", bytes) {
			t.Errorf("%d bytes of another account had to wait", bytes)
		}
	}
}

func TestAccountsTakeTurnsAndEverythingComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := New()
		served := make(chan *Hold, 10)
		impatient, giveUp := context.WithCancel(t.Context())
		for _, account := range []string{"a", "a", "a", "gone", "b"} {
			go func() {
				ctx := t.Context()
				if account == "gone" {
					ctx = impatient
				}
				hold := &Hold{Budget: shared, Account: account}
				if err := hold.Cover(ctx, mostBytes); err == nil {
					served <- hold
				}
			}()
			synctest.Wait()
		}
		giveUp()
		order := ""
		for range 4 {
			synctest.Wait()
			if len(served) != 1 {
				t.Fatalf("%d are served at once", len(served))
			}
			hold := <-served
			order += hold.Account
			hold.Release()
		}
		left := shared.large
		if order != "abaa" || left.used != 0 || len(left.held)+len(left.waiting)+len(left.order) != 0 {
			t.Errorf("served %s, and left %+v", order, left)
		}
	})
}
