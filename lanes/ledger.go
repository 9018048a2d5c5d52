package lanes

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/turnpike/turnpike/turn"
)

const (
	recordEvery = time.Second
	maxPageRows = 2000
)

// Row is a finished turn in the index.
type Row struct {
	Seq   uint64     `json:"seq"`
	ID    turn.ID    `json:"id"`
	State turn.State `json:"state"`
	Class turn.Class `json:"class,omitempty"`
	At    time.Time  `json:"at"`
	// Hidden rows are there for the sweep alone.
	Hidden bool `json:"hidden,omitempty"`
}

// Row returns the index row of a finished entry's note.
func (n Note) Row() Row {
	return Row{Seq: n.Seq, ID: n.ID, State: n.State, Class: n.Class, At: n.At, Hidden: n.Op == OpExpire}
}

// Checkpoint is how far the log has been dealt with. It is stored with the index, so that a lost index is rebuilt.
type Checkpoint struct {
	// Page is the index page that holds the checkpoint.
	Page uint64 `json:"-"`
	// Through is the sequence up to which every finished turn is indexed, and its memory saved.
	Through uint64 `json:"through"`
	// Oldest is a sequence that no open turn was accepted before.
	Oldest uint64 `json:"oldest"`
}

// Index lists finished turns, in pages that all dispatchers append to.
type Index interface {
	Checkpoint(ctx context.Context) (Checkpoint, error)
	// Record appends a page after next.Page, and returns the latest checkpoint, which is another's if that came first.
	Record(ctx context.Context, next Checkpoint, rows []Row) (Checkpoint, error)
}

// ledger holds what the releaser has seen but the index does not have yet.
type ledger struct {
	checkpoint Checkpoint
	rows       []Row
	// unsaved holds the sequences of the memories that are not in the bucket yet.
	unsaved map[uint64]struct{}
	// outdated says that the log has entries in a later format, which only a later dispatcher can index.
	outdated bool
}

func (l *ledger) add(note Note) {
	l.outdated = l.outdated || note.Newer
	if note.Kind == Finished && note.Seq > l.checkpoint.Through {
		l.rows = append(l.rows, note.Row())
	}
	if note.Memory != nil {
		l.unsaved[note.Seq] = struct{}{}
	}
}

func (l *ledger) rowsThrough(seq uint64) int {
	return sort.Search(len(l.rows), func(index int) bool { return l.rows[index].Seq > seq })
}

// Unindexed returns a checkpoint and the turns that finished after it, oldest first.
func (r *Releaser) Unindexed() (Checkpoint, []Row) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.ledger.checkpoint, slices.Clone(r.ledger.rows)
}

func (r *Releaser) keepRecording() {
	for sleep(r.ctx, recordEvery) {
		r.record(r.ctx)
	}
}

// record brings the index up to date. What it cannot write now stays for the next time.
func (r *Releaser) record(ctx context.Context) {
	for more := true; more; {
		next, rows, outdated := r.nextPage()
		var err error
		switch {
		case outdated:
			next, err = r.Store.Checkpoint(ctx)
		case len(rows) == 0:
			return
		default:
			next, err = r.Store.Record(ctx, next, rows)
		}
		r.mutex.Lock()
		// An index that has gone backwards was lost. Only a dispatcher that starts now reads enough to rebuild it.
		if err != nil || next.Through < r.ledger.checkpoint.Through {
			r.mutex.Unlock()
			return
		}
		r.ledger.checkpoint = next
		r.ledger.rows = slices.Clone(r.ledger.rows[r.ledger.rowsThrough(next.Through):])
		r.mutex.Unlock()
		more = len(rows) == maxPageRows && !outdated
	}
}

func (r *Releaser) nextPage() (next Checkpoint, rows []Row, outdated bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	next = Checkpoint{Page: r.ledger.checkpoint.Page, Through: r.position}
	for seq := range r.ledger.unsaved {
		next.Through = min(next.Through, seq-1)
	}
	rows = r.ledger.rows[:min(r.ledger.rowsThrough(next.Through), maxPageRows)]
	if len(rows) == maxPageRows {
		next.Through = rows[len(rows)-1].Seq
	}
	if len(rows) > 0 {
		next.Oldest = r.queue.oldest(next.Through + 1)
	}
	return next, rows, r.ledger.outdated
}
