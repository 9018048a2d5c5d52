package jetstream

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/transcript"
	"github.com/turnpike/turnpike/turn"
)

func TestErasureTakesLateReplaysAndWritesAndSparesLaterTurns(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	large := func(word string) string { return word + strings.Repeat(".", inlineBytes) }
	submit := func(entry lanes.Entry, word string) lanes.Entry {
		entry.Turn.Preview = word
		return must(store.Append(ctx, entry, &lanes.Payload{Request: &turn.Request{Message: large(word)}}, 0))
	}
	original := submit(accepted("original"), "swordfish")
	conversation := original.Turn.ID.Conversation()
	forget := must(store.Append(ctx, accepted("forget"), nil, 0))
	replay := func(key string) lanes.Entry {
		entry := accepted(key)
		entry.Turn.ReplayOf, entry.Turn.Order = original.Turn.ID, original.Turn.Order
		return submit(entry, "swordfish")
	}
	early := replay("before the erasure")
	later := submit(accepted("later"), "harmless")
	// This submit has stored its object, and not yet its entry.
	submitting := &lanes.Payload{Request: &turn.Request{Message: large("harmless")}}
	if _, err := store.Append(ctx, accepted("submitting"), submitting, 1); !errors.Is(err, lanes.ErrConflict) {
		t.Fatal(err)
	}
	if err := store.Erase(ctx, conversation, forget.Seq, true); err != nil {
		t.Fatal(err)
	}

	late := replay("after the erasure")
	result := original
	result.Kind, result.State = lanes.Finished, turn.Succeeded
	_, readErr := store.Request(ctx, late)
	_, resultErr := store.Append(ctx, result, &lanes.Payload{Text: large("swordfish")}, original.Seq)
	preludeErr := store.SavePrelude(ctx, conversation, original.Seq, transcript.Past{})
	for _, err := range []error{readErr, resultErr, preludeErr} {
		if !errors.Is(err, lanes.ErrAbsent) {
			t.Errorf("a late read or write gave %v", err)
		}
	}
	store.Publish(original.Turn.ID, turn.Event{Text: "swordfish"})
	store.Publish(later.Turn.ID, turn.Event{Text: "harmless"})
	if err := store.SavePrelude(ctx, conversation, later.Seq, transcript.Past{}); err != nil {
		t.Fatal(err)
	}
	// Events are published without a confirmation, so wait until both are stored.
	for must(store.info(ctx, deltaArea)).State.Msgs < 2 {
		time.Sleep(time.Millisecond)
	}
	if err := store.EraseStrays(ctx, conversation, forget.Seq); err != nil {
		t.Fatal(err)
	}

	for _, area := range []area{turnArea, objectArea, deltaArea} {
		for found, err := range store.walk(ctx, area, ">", 0) {
			if strings.Contains(string(must(found, err).data), "swordfish") {
				t.Errorf("%s still holds the secret", found.subject)
			}
		}
	}
	for _, erased := range []lanes.Entry{early, late} {
		if last := must(store.Last(ctx, erased.Turn.ID)); last.State != turn.Cancelled {
			t.Errorf("a replay is left as %+v", last)
		}
	}
	for _, spared := range []lanes.Entry{later, must(store.Append(ctx, accepted("submitting"), submitting, 0))} {
		if must(store.Request(ctx, spared)).Message != large("harmless") {
			t.Errorf("%s lost its request", spared.Turn.ID)
		}
	}
	must(store.Prelude(ctx, conversation, later.Seq))
	if events := must(store.Events(ctx, later.Turn.ID, turn.Cursor{})); len(events) != 1 {
		t.Errorf("the later turn has the events %v", events)
	}
}
