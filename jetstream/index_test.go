package jetstream

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// The pages are as after a restore, with one worker's clock behind, a page of an earlier release and a trimmed start.
func TestListingByTimeSkipsPagesButNoTurn(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	const pages, rowsPerPage, earlierRelease, trimmed = 60, 3, 20, 4
	random := rand.New(rand.NewPCG(1, 2))
	minute := func(number int) time.Time { return time.Date(2026, 1, 1, 0, number, 0, 0, time.UTC) }
	var all []lanes.Row
	var checkpoint lanes.Checkpoint
	for number := range pages {
		for range rowsPerPage {
			seq := len(all) + 1
			all = append(all, lanes.Row{
				Seq: uint64(seq), ID: turn.NewConversationID("a", "c").Turn(fmt.Sprint(seq)), At: time.Now(),
				FinishedAt: minute(seq - 7*random.IntN(2)),
			})
		}
		rows := all[number*rowsPerPage:]
		checkpoint.Through = uint64(len(all))
		if number == earlierRelease {
			links := must(store.pageUpTo(ctx, checkpoint.Page)).nextLinks()
			body := encode(page{Checkpoint: checkpoint, Rows: rows, Earlier: links})
			checkpoint.Page = must(store.put(ctx, record(store.subject(indexArea, pageTail), body)))
		} else {
			checkpoint = must(store.Record(ctx, checkpoint, rows))
		}
	}
	succeed(t, store.TrimIndex(ctx, checkpoint, trimmed*rowsPerPage))
	rapid.Check(t, func(t *rapid.T) {
		anyMinute := rapid.IntRange(-10, len(all)+10)
		filter := RowFilter{Since: minute(anyMinute.Draw(t, "since")), Until: minute(anyMinute.Draw(t, "until"))}
		before := rapid.Uint64Range(1, checkpoint.Through+1).Draw(t, "before")
		var got []uint64
		for row, err := range store.RowsBefore(ctx, checkpoint, filter, before) {
			got = append(got, must(row, err).Seq)
		}
		wanted := 0
		for _, row := range all[trimmed*rowsPerPage:] {
			if row.Seq < before && !row.FinishedAt.Before(filter.Since) && row.FinishedAt.Before(filter.Until) {
				wanted++
				if !slices.Contains(got, row.Seq) {
					t.Fatalf("row %d is not among %v", row.Seq, got)
				}
			}
		}
		if len(got) > wanted+40 {
			t.Fatalf("went through %d rows for %d", len(got), wanted)
		}
	})
}

func TestEveryCursorFindsTheRowsAroundTrimmedAndUnreadablePages(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	const pages, rowsPerPage, trimmed = 10, 2, 3
	var all []uint64
	var checkpoint lanes.Checkpoint
	for number := range pages {
		if number%3 == 1 {
			checkpoint.Page = must(store.put(ctx, record(store.subject(indexArea, pageTail), []byte("{"))))
		}
		var rows []lanes.Row
		for range rowsPerPage {
			checkpoint.Through++
			all = append(all, checkpoint.Through)
			rows = append(rows, lanes.Row{Seq: checkpoint.Through, ID: "a.c.t", FinishedAt: time.Now()})
		}
		checkpoint = must(store.Record(ctx, checkpoint, rows))
	}
	succeed(t, store.TrimIndex(ctx, checkpoint, trimmed*rowsPerPage))
	kept := all[trimmed*rowsPerPage:]
	for _, cursor := range kept {
		var got []uint64
		for row, err := range store.RowsBefore(ctx, checkpoint, RowFilter{}, cursor) {
			got = slices.Insert(got, 0, must(row, err).Seq)
		}
		for row, err := range store.RowsAfter(ctx, checkpoint, cursor-1) {
			got = append(got, must(row, err).Seq)
		}
		if !slices.Equal(got, kept) {
			t.Errorf("the rows on both sides of %d are %v, want %v", cursor, got, kept)
		}
	}
}

func TestConversationRowsFollowNewTurnsAndAForgetWhoseIDsAreUsedAgain(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	conversation := turn.NewConversationID("a", "c")
	finish := func(key string, op lanes.Op) uint64 {
		first := lanes.Accept(turn.Turn{ID: conversation.Turn(key)}, lanes.Plan{}, op, "")
		first = must(store.Append(ctx, first, nil, 0))
		if op.Erases() {
			succeed(t, store.Erase(ctx, conversation, first.Seq, false))
			first.Conversation = &lanes.ConversationState{Since: first.Seq, Forgotten: true}
		}
		return must(store.Append(ctx, first.Finish(turn.Succeeded, nil, time.Now()), nil, first.Tip)).Seq
	}
	want := func(seqs ...uint64) {
		t.Helper()
		rows := must(store.ConversationRows(ctx, conversation))
		if !slices.EqualFunc(rows, seqs, func(row lanes.Row, seq uint64) bool { return row.Seq == seq }) {
			t.Fatalf("got %+v, want the rows %v", rows, seqs)
		}
	}
	one := finish("one", "")
	want(one)
	two := finish("two", "")
	want(one, two)
	want(finish("forget", lanes.OpForget), finish("two", ""), finish("one", ""))
}

func TestConversationRowsLeaveOutATurnThatFinishesWhileTheyAreRead(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	conversation := turn.NewConversationID("a", "c")
	cancel := func(entry lanes.Entry) uint64 {
		return must(store.Append(ctx, entry.Finish(turn.Cancelled, nil, time.Now()), nil, entry.Tip)).Seq
	}
	listed := appendTurn(ctx, store, conversation.Turn("listed"), "", "hi")
	_, end, err := store.turnIDs(ctx, conversation)
	succeed(t, err)
	missed := cancel(appendTurn(ctx, store, conversation.Turn("missed"), "", "hi"))
	later := cancel(listed)
	if rows := must(store.readRows(ctx, []turn.ID{listed.Turn.ID}, end)); len(rows) > 0 {
		t.Errorf("the rows %+v would take a cursor past %d", rows, missed)
	}
	if rows := must(store.ConversationRows(ctx, conversation)); len(rows) != 2 || rows[1].Seq != later {
		t.Errorf("the next look gives %+v", rows)
	}
}

// The charge of a failed attempt names a model that the turn may have left.
func TestIndexedRowsAreTaggedByTheTurnAndNotByItsCharge(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	conversation := turn.NewConversationID("a", "c")
	for _, user := range []string{"", "ann", strings.Repeat("é", 300)} {
		for _, tokens := range []turn.Usage{{}, {Input: 1}} {
			queued := turn.Turn{ID: conversation.Turn(fmt.Sprint(user, tokens)), User: user}
			entry := lanes.Accept(queued, lanes.Plan{Chain: []string{"earlier/m"}}, "", "").Spend(tokens, time.Now())
			entry.Turn.Model = "second/m"
			entry = must(store.Append(ctx, entry.Finish(turn.Cancelled, nil, time.Now()), nil, 0))
			row := must(store.completeRows(ctx, []lanes.Row{must(store.EventAt(ctx, entry.Seq)).Row()}))[0]
			for query, want := range map[turn.Query]bool{
				{Model: "second"}: true, {Model: "second/m", User: user}: true,
				{Model: "earlier/m"}: false, {User: "bo"}: false,
			} {
				if row.Tags.MayMatch(query) != want || !row.FinishedAt.Equal(entry.Turn.FinishedAt) {
					t.Errorf("user %.9q with %v: the row %+v for %+v", user, tokens, row, query)
				}
			}
		}
	}
}

func TestNextFindsEveryEntryOfAConversationAcrossALongRest(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	resting, other := turn.NewConversationID("a", "resting"), turn.NewConversationID("a", "other")
	first := appendTurn(ctx, store, resting.Turn("1"), "", "hi")
	second := appendTurn(ctx, store, resting.Turn("2"), "", "hi")
	appendTurn(ctx, store, other.Turn("1"), "", "hi")
	third := appendTurn(ctx, store, resting.Turn("3"), "", "hi")
	ended := must(store.Append(ctx, first.Finish(turn.Cancelled, nil, time.Now()), nil, first.Tip))
	last := appendTurn(ctx, store, other.Turn("2"), "", "hi")
	// A worker's login may not list the log's subjects, and a denial would stop the worker.
	worker := &Store{conn: &nats.Conn{}}
	worker.latestRead.Store(2 * longGap)
	if skipped := must(worker.skipGap(ctx, resting, second.Seq)); skipped != second.Seq {
		t.Errorf("a worker skipped to %d", skipped)
	}
	must(store.End(ctx))
	var after uint64
	for _, want := range []uint64{first.Seq, second.Seq, third.Seq, ended.Seq, 0} {
		store.latestRead.Store(2 * longGap)
		next, err := store.Next(ctx, resting, after)
		if next.Seq != want || errors.Is(err, lanes.ErrAbsent) != (want == 0) {
			t.Fatalf("after %d comes %d (%v), want %d", after, next.Seq, err, want)
		}
		after = max(after, next.Seq)
	}
	for after, want := range map[uint64]uint64{second.Seq: third.Seq - 1, ended.Seq: last.Seq} {
		if skipped := must(store.skipGap(ctx, resting, after)); skipped != want {
			t.Errorf("skipped from %d to %d, want %d", after, skipped, want)
		}
	}
}
