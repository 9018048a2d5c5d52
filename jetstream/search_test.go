package jetstream

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// BenchmarkMatchingIDs seeks the start of a last token, which narrows no subject filter, among 100,000 turns.
func BenchmarkMatchingIDs(b *testing.B) {
	const turns, perFlush = 100_000, 1000
	store := newStore(b)
	var last turn.ID
	for number := 1; number <= turns; number++ {
		last = turn.NewConversationID("a", strconv.Itoa(number/5)).Turn(strconv.Itoa(number))
		subject := store.subject(turnArea, string(last))
		if number%perFlush == 0 {
			must(store.conn.RequestWithContext(b.Context(), subject, nil))
		} else if err := store.conn.Publish(subject, nil); err != nil {
			b.Fatal(err)
		}
	}
	prefix := turn.IDPrefix(last[len(last.Conversation())+1:][:8])
	// As in a dispatcher's call, the context has a deadline. Without one, the NATS client would set a short one.
	ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
	defer cancel()
	for b.Loop() {
		ids := must(store.MatchingIDs(ctx, turn.EveryAccount, prefix))
		if !slices.Equal(ids, []turn.ID{last}) {
			b.Fatalf("found %v, want %s", ids, last)
		}
	}
}
