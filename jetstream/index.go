package jetstream

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const pageTail = "finished"

// page is one record of the index: the turns that finished since the page before, in the log's order.
type page struct {
	lanes.Checkpoint
	Rows []lanes.Row `json:"rows"`
	// Earlier has, for each shelf, the latest page before this one with a row on it. A listing hops along these.
	Earlier map[indexKey]uint64 `json:"earlier"`
}

// indexKey is "account state class".
type indexKey string

func shelfOf(row lanes.Row) indexKey {
	return indexKey(row.ID.Account() + " " + string(row.State) + " " + string(row.Class))
}

// RowFilter selects rows. An empty field matches all.
type RowFilter struct {
	Account string
	State   turn.State
	Class   turn.Class
}

// Matches reports whether a listing with the filter shows the row.
func (f RowFilter) Matches(row lanes.Row) bool { return !row.Hidden && f.covers(shelfOf(row)) }

func (f RowFilter) covers(shelf indexKey) bool {
	account, rest, _ := strings.Cut(string(shelf), " ")
	state, class, _ := strings.Cut(rest, " ")
	return (f.Account == "" || f.Account == account) && (f.State == "" || string(f.State) == state) && (f.Class == "" || string(f.Class) == class)
}

func (s *Store) page(found message, err error) (page, error) {
	read, err := decode[page](found, err)
	read.Page = found.seq
	return read, err
}

// pageFrom returns the first sound page at or after a sequence.
func (s *Store) pageFrom(ctx context.Context, seq uint64) (page, error) {
	for {
		read, err := s.page(s.get(ctx, indexArea, selector{Seq: max(seq, 1), Next: s.subject(indexArea, pageTail)}))
		if !errors.Is(err, lanes.ErrMalformed) {
			return read, err
		}
		seq = read.Page + 1
	}
}

// pageUpTo returns the last sound page at or before a sequence, or an empty one.
func (s *Store) pageUpTo(ctx context.Context, seq uint64) (page, error) {
	for ; seq > 0; seq-- {
		read, err := s.page(s.getFixed(ctx, indexArea, selector{Seq: seq}))
		if errors.Is(err, lanes.ErrAbsent) {
			break
		} else if !errors.Is(err, lanes.ErrMalformed) {
			return read, err
		}
	}
	return page{}, nil
}

// Checkpoint implements lanes.Index.
func (s *Store) Checkpoint(ctx context.Context) (lanes.Checkpoint, error) {
	last, err := s.page(s.get(ctx, indexArea, selector{Last: s.subject(indexArea, pageTail)}))
	if errors.Is(err, lanes.ErrAbsent) {
		return lanes.Checkpoint{}, nil
	} else if errors.Is(err, lanes.ErrMalformed) {
		s.log.Warn().Err(err).Msg("setting a page of the index aside")
		tip := last.Page
		last, err = s.pageUpTo(ctx, tip)
		last.Page = tip
	}
	return last.Checkpoint, err
}

// Record implements lanes.Index.
func (s *Store) Record(ctx context.Context, next lanes.Checkpoint, rows []lanes.Row) (lanes.Checkpoint, error) {
	previous, err := s.pageUpTo(ctx, next.Page)
	if err != nil {
		return next, err
	}
	earlier := map[indexKey]uint64{}
	maps.Copy(earlier, previous.Earlier)
	for _, row := range previous.Rows {
		earlier[shelfOf(row)] = previous.Page
	}
	body := encode(page{Checkpoint: next, Rows: rows, Earlier: earlier})
	next.Page, err = s.put(ctx, expecting(next.Page, record(s.subject(indexArea, pageTail), body)))
	if errors.Is(err, lanes.ErrConflict) {
		return s.Checkpoint(ctx)
	}
	return next, err
}

// pageOf returns the sequence of the first page that reaches a log sequence, or else that of the head.
func (s *Store) pageOf(ctx context.Context, head lanes.Checkpoint, seq uint64) (uint64, error) {
	low, high := uint64(1), head.Page
	for low < high && seq <= head.Through {
		middle := low + (high-low)/2
		read, err := s.pageFrom(ctx, middle)
		if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return 0, err
		}
		if err == nil && read.Through < seq {
			low = read.Page + 1
		} else {
			high = middle
		}
	}
	return high, nil
}

// RowsBefore yields the matching rows below a log sequence, newest first, from the pages up to head.
func (s *Store) RowsBefore(ctx context.Context, head lanes.Checkpoint, filter RowFilter, before uint64) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		seq, err := s.pageOf(ctx, head, before)
		for err == nil && seq > 0 {
			var read page
			read, err = s.pageUpTo(ctx, seq)
			for _, row := range slices.Backward(read.Rows) {
				if row.Seq < before && filter.Matches(row) && !yield(row, nil) {
					return
				}
			}
			seq = 0
			for shelf, earlier := range read.Earlier {
				if filter.covers(shelf) && earlier < read.Page {
					seq = max(seq, earlier)
				}
			}
		}
		if err != nil {
			yield(lanes.Row{}, err)
		}
	}
}

// RowsAfter yields every row above a log sequence, oldest first, from the pages up to head.
func (s *Store) RowsAfter(ctx context.Context, head lanes.Checkpoint, after uint64) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		if after >= head.Through {
			return
		}
		seq, err := s.pageOf(ctx, head, after+1)
		for err == nil && seq <= head.Page {
			var read page
			if read, err = s.pageFrom(ctx, seq); err != nil || read.Page > head.Page {
				break
			}
			for _, row := range read.Rows {
				if row.Seq > after && !yield(row, nil) {
					return
				}
			}
			seq = read.Page + 1
		}
		if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			yield(lanes.Row{}, err)
		}
	}
}

// TrimIndex removes the pages that lie wholly at or below a log sequence, but never the one with the checkpoint.
func (s *Store) TrimIndex(ctx context.Context, head lanes.Checkpoint, through uint64) error {
	keep, err := s.pageOf(ctx, head, through+1)
	if err != nil || keep == 0 {
		return err
	}
	return s.purge(ctx, indexArea, ">", keep)
}

// ConversationRows returns the rows of a conversation's finished turns, oldest first. Its account may be "*".
func (s *Store) ConversationRows(ctx context.Context, conversation turn.ConversationID) ([]lanes.Row, error) {
	var rows []lanes.Row
	for found, err := range s.scan(ctx, turnArea, string(conversation)+".*", 0) {
		if err != nil {
			return nil, err
		}
		if note, err := s.note(found); err == nil && note.Kind == lanes.Finished {
			rows = append(rows, note.Row())
		}
	}
	return rows, nil
}
