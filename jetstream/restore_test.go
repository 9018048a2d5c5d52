package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

var restoredLayout = Layout{Lease: time.Minute, Retention: time.Hour}

// restorationOf takes a snapshot, and calls meanwhile after each record. Its Records end with failure, if that is set.
func restorationOf(ctx context.Context, store *Store, failure *error, meanwhile func(Record)) Restoration {
	var records []Record
	snapshot := must(store.TakeSnapshot(ctx, func(record Record, _ uint64) error {
		records = append(records, record)
		meanwhile(record)
		return nil
	}))
	return Restoration{
		Snapshot: snapshot, Layout: restoredLayout, Observe: func(lanes.Entry) {},
		Resolve: func(last lanes.Entry) (lanes.Entry, bool) { return last, false },
		Records: func(yield func(Record, error) bool) {
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
			}
			if *failure != nil {
				yield(Record{}, *failure)
			}
		},
	}
}

func appendTurn(ctx context.Context, store *Store, id turn.ID, op lanes.Op, message string) lanes.Entry {
	entry := lanes.Accept(turn.Turn{ID: id}, lanes.Plan{Chain: []string{"p/m"}}, op, "")
	return must(store.Append(ctx, entry, &lanes.Payload{Request: &turn.Request{Message: message}}, 0))
}

func TestRestoreKeepsSequencesAndCanBeRunAgainAfterAFailure(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for seed := range 4 {
		source, target := newStore(t), newStore(t)
		var kept []lanes.Entry
		for index, keep := range rapid.SliceOfN(rapid.Bool(), 12, 12).Example(seed) {
			conversation := turn.NewConversationID("a", fmt.Sprint(index))
			entry := appendTurn(ctx, source, conversation.Turn("k"), "", strings.Repeat("x", inlineBytes))
			if keep {
				kept = append(kept, entry)
			} else {
				check.Must(t, source.Erase(ctx, conversation, entry.Seq+1, false))
			}
		}
		failure := errors.New("the disk went away")
		plan := restorationOf(ctx, source, &failure, func(Record) {})
		check.Mentions(t, target.Restore(ctx, plan), failure.Error())
		check.Equal(t, target.CheckNotRestoring(ctx), ErrHalfRestored)
		if target.Prepare(ctx, restoredLayout) == nil {
			t.Error("a service could open half a store")
		}
		failure = nil
		check.Must(t, target.Restore(ctx, plan))
		check.Must(t, target.Prepare(ctx, restoredLayout))
		for _, entry := range kept {
			check.Equal(t, must(target.At(ctx, entry.Seq)), must(source.At(ctx, entry.Seq)))
			check.Equal(t, len(must(target.Request(ctx, entry)).Message), inlineBytes)
		}
		for _, area := range []area{turnArea, objectArea} {
			got, want := must(target.streamState(ctx, area)), must(source.streamState(ctx, area))
			check.Equal(t, []uint64{got.Msgs, got.LastSeq}, []uint64{want.Msgs, want.LastSeq})
		}
	}
}

func TestConversationThatIsErasedDuringABackupIsLeftOutWhole(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"accepted before", "accepted meanwhile", "called off"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			source, target, ctx := newStore(t), newStore(t), t.Context()
			conversation := turn.NewConversationID("a", "c")
			secret := appendTurn(ctx, source, conversation.Turn("k"), "", strings.Repeat("x", inlineBytes))
			other := appendTurn(ctx, source, turn.NewConversationID("a", "other").Turn("k"), "", "hi")
			var forget lanes.Entry
			if when == "accepted before" {
				forget = appendTurn(ctx, source, conversation.Turn("forget"), lanes.OpForget, "")
			}
			plan := restorationOf(ctx, source, new(error), func(record Record) {
				if record.Area != string(turnArea) || record.Seq != secret.Seq {
					return
				}
				if forget.Seq == 0 {
					forget = appendTurn(ctx, source, conversation.Turn("forget"), lanes.OpForget, "")
				}
				state := turn.Cancelled
				if when != "called off" {
					state = turn.Succeeded
					check.Must(t, source.Erase(ctx, conversation, forget.Seq, true))
				}
				must(source.Append(ctx, forget.Finish(state, nil, time.Now()), nil, forget.Seq))
			})
			check.Must(t, target.Restore(ctx, plan))
			check.Must(t, target.CheckStored(ctx, other.Seq))
			check.Equal(t, target.CheckStored(ctx, secret.Seq) == nil, when == "called off")
		})
	}
}

func TestRestoreOpensTheStoreOnlyOnceItsRecordsAreSynced(t *testing.T) {
	t.Parallel()
	source, target, ctx := newStore(t), newStore(t), t.Context()
	appendTurn(ctx, source, turn.NewConversationID("a", "c").Turn("k"), "", "hello")
	plan := restorationOf(ctx, source, new(error), func(Record) {})
	var synced []string
	failure := errors.New("the disk is full")
	plan.Sync = func() error {
		records := must(target.streamState(ctx, turnArea)).Msgs
		synced = append(synced, fmt.Sprint(records, " records, marked: ", target.CheckNotRestoring(ctx) != nil))
		if records > 0 {
			return failure
		}
		return nil
	}
	check.Mentions(t, target.Restore(ctx, plan), failure.Error())
	check.Equal(t, target.CheckNotRestoring(ctx), ErrHalfRestored)
	synced, failure = nil, nil
	check.Must(t, target.Restore(ctx, plan))
	check.Equal(t, synced, []string{"0 records, marked: true", "1 records, marked: true", "1 records, marked: false"})
}
