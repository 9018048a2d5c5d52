package scheduler

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

const (
	indexInterval = time.Second
	maxPageRows   = 2000
)

// indexBuffer holds the finished turns that the scheduler has seen and the stored index does not have yet.
type indexBuffer struct {
	// checkpoint is the latest that this scheduler knows to be stored.
	checkpoint lanes.Checkpoint
	// rows has the turns that finished after the checkpoint, oldest first.
	rows []lanes.Row
	// unsaved holds the sequences of the entries whose conversation state is not in the sessions bucket yet. The
	// checkpoint must not pass them, or no scheduler would save them after a crash.
	unsaved map[uint64]struct{}
	// newerFormat says that the log has entries in a later format, which only a later release can index.
	newerFormat bool
}

func (b *indexBuffer) add(event lanes.LogEvent) {
	b.newerFormat = b.newerFormat || event.Newer
	if event.Kind == lanes.Finished && event.Seq > b.checkpoint.Through {
		b.rows = append(b.rows, event.Row())
	}
	if event.Conversation != nil {
		b.unsaved[event.Seq] = struct{}{}
	}
}

// countThrough returns how many rows lie at or before a sequence.
func (b *indexBuffer) countThrough(seq uint64) int {
	return sort.Search(len(b.rows), func(index int) bool { return b.rows[index].Seq > seq })
}

// Unindexed returns a checkpoint and the turns that finished after it, oldest first. Together with the stored index up
// to that checkpoint, they are all the finished turns.
func (s *Scheduler) Unindexed() (lanes.Checkpoint, []lanes.Row) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.index.checkpoint, slices.Clone(s.index.rows)
}

func (s *Scheduler) keepIndexing(f *fold) {
	for retry.Sleep(f.ctx, indexInterval) {
		if err := s.flushIndex(f.ctx); errors.Is(err, lanes.ErrOtherHistory) {
			f.stop(err)
		}
	}
}

// flushIndex brings the stored index up to date. What it cannot write now stays in the buffer for the next time.
func (s *Scheduler) flushIndex(ctx context.Context) error {
	for {
		next, rows, newerFormat := s.nextPage()
		if newerFormat {
			// A later release writes the index, and this scheduler only drops the rows that it has written.
			stored, err := s.store.Checkpoint(ctx)
			if err != nil {
				return err
			}
			return s.advanceCheckpoint(stored)
		}
		if len(rows) == 0 {
			return nil
		}
		// The server may have come back with another log since the rows were read.
		last := rows[len(rows)-1]
		if err := s.store.CheckAnchor(ctx, lanes.Anchor{Seq: last.Seq, At: last.At}); err != nil {
			return err
		}
		stored, err := s.store.Record(ctx, next, rows)
		if err != nil {
			return err
		}
		if err := s.advanceCheckpoint(stored); err != nil || len(rows) < maxPageRows {
			return err
		}
	}
}

// advanceCheckpoint drops the rows that a stored checkpoint covers. It refuses a checkpoint that has gone backwards.
// That means that the index was lost, and only a new fold reads enough of the log to rebuild it.
func (s *Scheduler) advanceCheckpoint(stored lanes.Checkpoint) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if stored.Through < s.index.checkpoint.Through {
		return lanes.ErrOtherHistory
	}
	s.index.checkpoint = stored
	s.index.rows = slices.Clone(s.index.rows[s.index.countThrough(stored.Through):])
	return nil
}

// nextPage returns the checkpoint and the rows of the index page to write next.
func (s *Scheduler) nextPage() (next lanes.Checkpoint, rows []lanes.Row, newerFormat bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	next = lanes.Checkpoint{Page: s.index.checkpoint.Page, Through: s.position}
	for seq := range s.index.unsaved {
		next.Through = min(next.Through, seq-1)
	}
	rows = s.index.rows[:min(s.index.countThrough(next.Through), maxPageRows)]
	if len(rows) > 0 {
		// The checkpoint ends at a row, whose time ties it to this history of the log.
		next.Through = rows[len(rows)-1].Seq
		next.Oldest = s.queue.oldest(next.Through + 1)
	}
	return next, rows, s.index.newerFormat
}
