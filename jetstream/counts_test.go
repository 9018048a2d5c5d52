package jetstream

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// storeAnswer stores a finished turn of 5 tokens, in a conversation of its own. An old one has no charge.
func storeAnswer(t *testing.T, store *Store, name string, old bool) lanes.Entry {
	id := turn.NewConversationID("a", name).Turn("key")
	entry := lanes.Accept(turn.Turn{ID: id}, lanes.Plan{Chain: []string{"p/m"}}, "", "").
		Succeed(lanes.Answer{Usage: turn.Usage{Input: 3, Output: 2}}, time.Now())
	if old {
		entry.Charge = nil
	}
	return must(store.Append(t.Context(), entry, nil, 0))
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

// wantTurns checks a view that has been in use, and a new one.
func wantTurns(t *testing.T, store *Store, used *UsageView, want int64) {
	t.Helper()
	for _, view := range []*UsageView{used, {}} {
		succeed(t, view.Refresh(t.Context(), store))
		var sum turn.UsageRow
		for row := range view.Rows("", time.Time{}) {
			sum.Add(row)
		}
		if sum.Turns != want || sum.Total() != 5*want {
			t.Errorf("counted %+v, want %d turns of 5 tokens", sum, want)
		}
	}
}

func TestEachTurnIsCountedOnceWhileOthersSaveAndErase(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	var view UsageView
	var group sync.WaitGroup
	for writer := range 4 {
		group.Go(func() {
			for number := range 9 {
				entry := storeAnswer(t, store, fmt.Sprint(writer, "-", number), number%2 == 0)
				switch number % 3 {
				case 0:
					succeed(t, store.SaveUsage(ctx))
				case 1:
					succeed(t, store.Erase(ctx, entry.Turn.ID.Conversation(), entry.Seq+1, false))
				default:
					succeed(t, view.Refresh(ctx, store))
				}
			}
		})
	}
	group.Wait()
	wantTurns(t, store, &view, 36)
	// A save that crashes has written days but no mark.
	succeed(t, store.purge(ctx, countArea, countMarkTail, 0))
	succeed(t, store.SaveUsage(ctx))
	wantTurns(t, store, &view, 36)
}

func TestCountsOutliveABackupAndGoOn(t *testing.T) {
	t.Parallel()
	store, target, ctx := newStore(t), newStore(t), t.Context()
	erased := storeAnswer(t, store, "erased", false)
	succeed(t, store.Erase(ctx, erased.Turn.ID.Conversation(), erased.Seq+1, true))
	storeAnswer(t, store, "unsaved", true)
	var records []Record
	snapshot := must(store.TakeSnapshot(ctx, func(record Record, _ uint64) error {
		_, hash, _ := strings.Cut(string(erased.Turn.ID.Conversation()), ".")
		if strings.Contains(record.Tail+string(record.Data), hash) {
			t.Errorf("the backup names the erased conversation in %s", record.Area)
		}
		records = append(records, record)
		return nil
	}))
	succeed(t, target.Restore(ctx, Restoration{
		Snapshot: snapshot, Layout: Layout{Lease: time.Minute}, Observe: func(lanes.Entry) {},
		Records: func(yield func(Record, error) bool) {
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
			}
		},
	}))
	var view UsageView
	wantTurns(t, target, &view, 2)
	storeAnswer(t, target, "later", false)
	wantTurns(t, target, &view, 3)
}

func TestCountingGoesOnInALogThatLostItsEntries(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	var view UsageView
	storeAnswer(t, store, "one", false)
	storeAnswer(t, store, "two", false)
	succeed(t, store.SaveUsage(ctx))
	wantTurns(t, store, &view, 2)
	succeed(t, store.deleteStream(ctx, store.stream(turnArea)))
	succeed(t, store.Prepare(ctx, Layout{Lease: time.Minute}))
	for number := range int64(3) {
		storeAnswer(t, store, fmt.Sprint(number), false)
		wantTurns(t, store, &view, 3+number)
	}
	succeed(t, store.SaveUsage(ctx))
	wantTurns(t, store, &view, 5)
}

func TestInventedNamesDoNotGrowADayPastOneMessage(t *testing.T) {
	for _, padding := range []string{"", strings.Repeat("<", 250)} {
		var day dayCounts
		for seq := range uint64(5000) {
			name := fmt.Sprint(seq, padding)
			row := turn.UsageRow{Model: name, User: name, Turns: 1, Usage: turn.Usage{Input: 1 << 40}}
			day.add(charge{place: logPlace{Seq: seq + 1}, row: row})
		}
		var sum turn.UsageRow
		for _, row := range day.Rows {
			sum.Add(row)
		}
		if size := len(encode(day)); sum.Turns != 5000 || len(day.Rows) > maxRows+1 || size > leastPayload {
			t.Errorf("%d turns are in %d rows of %d bytes", sum.Turns, len(day.Rows), size)
		}
	}
}

func TestIndexPagesDoNotGrowWithTheAccounts(t *testing.T) {
	t.Parallel()
	store, ctx := newStore(t), t.Context()
	var checkpoint lanes.Checkpoint
	want := map[string][]uint64{}
	for number := range 120 {
		var rows []lanes.Row
		for range 50 + number%2*300 {
			checkpoint.Through++
			account := fmt.Sprintf("%040d", checkpoint.Through%20_000)
			id := turn.NewConversationID(account, "c").Turn("k")
			rows = append(rows, lanes.Row{Seq: checkpoint.Through, ID: id, State: turn.Succeeded})
			want[account] = slices.Insert(want[account], 0, checkpoint.Through)
		}
		checkpoint = must(store.Record(ctx, checkpoint, rows))
		if links := len(must(store.lastPage(ctx)).Earlier); links > maxLinks {
			t.Fatalf("page %d has %d links", number, links)
		}
	}
	for _, number := range []int{1, 420, 19_999} {
		filter := RowFilter{Account: fmt.Sprintf("%040d", number)}
		var got []uint64
		for row, err := range store.RowsBefore(ctx, checkpoint, filter, noEnd) {
			got = append(got, must(row, err).Seq)
		}
		if !slices.Equal(got, want[filter.Account]) {
			t.Errorf("account %d has the rows %v, want %v", number, got, want[filter.Account])
		}
	}
}
