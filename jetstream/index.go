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

// pageTail ends the one subject that all pages of the index share.
const pageTail = "finished"

// page is one record of the index: the turns that finished since the page before, in the log's order.
type page struct {
	lanes.Checkpoint
	Rows []lanes.Row `json:"rows"`
	// Earlier has, for each key, the latest page before this one that has a row with that key. A filtered listing
	// follows these links, and so reads few pages without a match. Only the latest keys have a link of their
	// own, and the rest share that of otherKeys.
	Earlier map[indexKey]uint64 `json:"earlier"`
	// Sessions is where the sessions bucket ended when the page was written. A bucket that ends earlier is an old copy.
	Sessions uint64 `json:"sessions,omitempty"`
}

// indexKey is all that a listing can filter a row by, as "account state class".
type indexKey string

const (
	// otherKeys stands for any key. Its link leads to the latest page that has a key whose own link was dropped.
	otherKeys indexKey = "*"
	// maxLinks keeps a page from growing with every account that was ever seen.
	maxLinks = 256
)

// nextLinks returns Earlier for the page that follows this one.
func (p page) nextLinks() map[indexKey]uint64 {
	links := map[indexKey]uint64{}
	maps.Copy(links, p.Earlier)
	for _, row := range p.Rows {
		links[indexKeyOf(row)] = p.Page
	}
	if len(links) <= maxLinks {
		return links
	}
	pages := slices.Sorted(maps.Values(links))
	shared := max(pages[len(pages)-maxLinks], links[otherKeys])
	maps.DeleteFunc(links, func(_ indexKey, page uint64) bool { return page <= shared })
	links[otherKeys] = shared
	return links
}

func indexKeyOf(row lanes.Row) indexKey {
	return indexKey(row.ID.Account() + " " + string(row.State) + " " + string(row.Class))
}

// RowFilter selects rows. An empty field matches all.
type RowFilter struct {
	Account string
	State   turn.State
	Class   turn.Class
}

// Matches reports whether a listing with the filter shows the row.
func (f RowFilter) Matches(row lanes.Row) bool { return !row.Hidden && f.covers(indexKeyOf(row)) }

func (f RowFilter) covers(key indexKey) bool {
	account, rest, _ := strings.Cut(string(key), " ")
	state, class, _ := strings.Cut(rest, " ")
	return (f.Account == "" || f.Account == account) &&
		(f.State == "" || string(f.State) == state) &&
		(f.Class == "" || string(f.Class) == class)
}

// decodePage decodes the result of a read. The page has its sequence even if it is malformed.
func decodePage(found message, err error) (page, error) {
	read, err := decode[page](found, err)
	read.Page = found.seq
	return read, err
}

// pageFrom returns the first readable page at or after a sequence.
func (s *Store) pageFrom(ctx context.Context, seq uint64) (page, error) {
	for {
		read, err := decodePage(s.get(ctx, indexArea, selector{Seq: max(seq, 1), Next: s.subject(indexArea, pageTail)}))
		if !errors.Is(err, lanes.ErrMalformed) {
			return read, err
		}
		seq = read.Page + 1
	}
}

// pageUpTo returns the last readable page at or before a sequence, or an empty one.
func (s *Store) pageUpTo(ctx context.Context, seq uint64) (page, error) {
	for ; seq > 0; seq-- {
		read, err := decodePage(s.getImmutable(ctx, indexArea, selector{Seq: seq}))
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
	last, err := s.lastPage(ctx)
	return last.Checkpoint, err
}

// lastPage returns the page with the checkpoint, or an empty one.
func (s *Store) lastPage(ctx context.Context) (page, error) {
	last, err := decodePage(s.getLast(ctx, indexArea, pageTail))
	if errors.Is(err, lanes.ErrAbsent) {
		return page{}, nil
	} else if errors.Is(err, lanes.ErrMalformed) {
		s.log.Warn().Err(err).Msg("setting a page of the index aside")
		// The checkpoint is the last readable one, but the next page must still be written after the malformed one.
		tip := last.Page
		last, err = s.pageUpTo(ctx, tip)
		last.Page = tip
	}
	return last, err
}

// Record implements lanes.Index.
func (s *Store) Record(ctx context.Context, next lanes.Checkpoint, rows []lanes.Row) (lanes.Checkpoint, error) {
	previous, err := s.pageUpTo(ctx, next.Page)
	if err != nil {
		return next, err
	}
	sessions, err := s.state(ctx, sessionArea)
	if err != nil {
		return next, err
	}
	// The server may have come back with an older store since the rows were read. A page written now would hide that.
	if sessions.LastSeq < previous.Sessions {
		return next, lanes.ErrOtherHistory
	}
	body := encode(page{Checkpoint: next, Rows: rows, Earlier: previous.nextLinks(), Sessions: sessions.LastSeq})
	next.Page, err = s.put(ctx, expecting(next.Page, record(s.subject(indexArea, pageTail), body)))
	if errors.Is(err, lanes.ErrConflict) {
		return s.Checkpoint(ctx)
	}
	return next, err
}

// pageOf finds, by binary search, the first page whose checkpoint has reached a log sequence. If none has, it returns
// the given checkpoint's page.
func (s *Store) pageOf(ctx context.Context, checkpoint lanes.Checkpoint, seq uint64) (uint64, error) {
	low, high := uint64(1), checkpoint.Page
	for low < high && seq <= checkpoint.Through {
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

// RowsBefore yields the matching rows below a log sequence, newest first, from the pages up to the checkpoint.
func (s *Store) RowsBefore(
	ctx context.Context, checkpoint lanes.Checkpoint, filter RowFilter, before uint64,
) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		seq, err := s.pageOf(ctx, checkpoint, before)
		for err == nil && seq > 0 {
			var read page
			read, err = s.pageUpTo(ctx, seq)
			for _, row := range slices.Backward(read.Rows) {
				if row.Seq < before && filter.Matches(row) && !yield(row, nil) {
					return
				}
			}
			seq = 0
			for key, earlier := range read.Earlier {
				if (key == otherKeys || filter.covers(key)) && earlier < read.Page {
					seq = max(seq, earlier)
				}
			}
		}
		if err != nil {
			yield(lanes.Row{}, err)
		}
	}
}

// RowsAfter yields every row above a log sequence, oldest first, from the pages up to the checkpoint.
func (s *Store) RowsAfter(
	ctx context.Context, checkpoint lanes.Checkpoint, after uint64,
) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		if after >= checkpoint.Through {
			return
		}
		seq, err := s.pageOf(ctx, checkpoint, after+1)
		for err == nil && seq <= checkpoint.Page {
			var read page
			read, err = s.pageFrom(ctx, seq)
			if err != nil || read.Page > checkpoint.Page {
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
func (s *Store) TrimIndex(ctx context.Context, checkpoint lanes.Checkpoint, through uint64) error {
	keep, err := s.pageOf(ctx, checkpoint, through+1)
	if err != nil || keep == 0 {
		return err
	}
	return s.purge(ctx, indexArea, ">", keep)
}

// ConversationRows returns the rows of a conversation's finished turns, oldest first. It reads the log rather than the
// index. The account in the id may be "*", for any account.
func (s *Store) ConversationRows(ctx context.Context, conversation turn.ConversationID) ([]lanes.Row, error) {
	var rows []lanes.Row
	for found, err := range s.scan(ctx, turnArea, turnsOf(conversation), 0) {
		if err != nil {
			return nil, err
		}
		if event, err := s.logEvent(found); err == nil && event.Kind == lanes.Finished {
			rows = append(rows, event.Row())
		}
	}
	return rows, nil
}
