package scheduler

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

const (
	recordEvery = time.Second
	maxPageRows = 2000
)

// indexBuffer holds what the releaser has seen but the index does not have yet.
type indexBuffer struct {
	checkpoint lanes.Checkpoint
	rows       []lanes.Row
	// unsaved holds the sequences of the memories that are not in the bucket yet.
	unsaved map[uint64]struct{}
	// outdated says that the log has entries in a later format, which only a later dispatcher can index.
	outdated bool
}

func (l *indexBuffer) add(note lanes.LogEvent) {
	l.outdated = l.outdated || note.Newer
	if note.Kind == lanes.Finished && note.Seq > l.checkpoint.Through {
		l.rows = append(l.rows, note.Row())
	}
	if note.Conversation != nil {
		l.unsaved[note.Seq] = struct{}{}
	}
}

func (l *indexBuffer) rowsThrough(seq uint64) int {
	return sort.Search(len(l.rows), func(index int) bool { return l.rows[index].Seq > seq })
}

// Unindexed returns a checkpoint and the turns that finished after it, oldest first.
func (r *Scheduler) Unindexed() (lanes.Checkpoint, []lanes.Row) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.index.checkpoint, slices.Clone(r.index.rows)
}

func (r *Scheduler) keepRecording() {
	for retry.Sleep(r.ctx, recordEvery) {
		r.record(r.ctx)
	}
}

// record brings the index up to date. What it cannot write now stays for the next time.
func (r *Scheduler) record(ctx context.Context) {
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
		if err != nil || next.Through < r.index.checkpoint.Through {
			r.mutex.Unlock()
			return
		}
		r.index.checkpoint = next
		r.index.rows = slices.Clone(r.index.rows[r.index.rowsThrough(next.Through):])
		r.mutex.Unlock()
		more = len(rows) == maxPageRows && !outdated
	}
}

func (r *Scheduler) nextPage() (next lanes.Checkpoint, rows []lanes.Row, outdated bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	next = lanes.Checkpoint{Page: r.index.checkpoint.Page, Through: r.position}
	for seq := range r.index.unsaved {
		next.Through = min(next.Through, seq-1)
	}
	rows = r.index.rows[:min(r.index.rowsThrough(next.Through), maxPageRows)]
	if len(rows) == maxPageRows {
		next.Through = rows[len(rows)-1].Seq
	}
	if len(rows) > 0 {
		next.Oldest = r.queue.oldest(next.Through + 1)
	}
	return next, rows, r.index.outdated
}
