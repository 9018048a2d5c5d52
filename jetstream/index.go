package jetstream

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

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
	// Times is nil on the pages of earlier releases.
	Times *pageTimes `json:"times,omitempty"`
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
	// Since and Until let RowsBefore skip pages whose turns all finished outside those times. Matches ignores them.
	Since, Until time.Time
}

// Matches reports whether a listing with the filter shows the row.
func (f RowFilter) Matches(row lanes.Row) bool {
	return !row.Hidden && f.allows(row.ID.Account(), row.State, row.Class)
}

func (f RowFilter) covers(key indexKey) bool {
	account, rest, _ := strings.Cut(string(key), " ")
	state, class, _ := strings.Cut(rest, " ")
	return f.allows(account, turn.State(state), turn.Class(class))
}

func (f RowFilter) allows(account string, state turn.State, class turn.Class) bool {
	return (f.Account == "" || f.Account == account) && (f.State == "" || f.State == state) &&
		(f.Class == "" || f.Class == class)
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
	if rows, err = s.completeRows(ctx, rows); err != nil {
		return next, err
	}
	body := encode(page{
		Checkpoint: next, Rows: rows, Earlier: previous.nextLinks(), Sessions: sessions.LastSeq,
		Times: previous.nextTimes(rows),
	})
	next.Page, err = s.put(ctx, expecting(next.Page, record(s.subject(indexArea, pageTail), body)))
	if errors.Is(err, lanes.ErrConflict) {
		return s.Checkpoint(ctx)
	}
	return next, err
}

// pageOf returns the first page whose checkpoint has reached a log sequence. If none has, it returns the given
// checkpoint's page.
func (s *Store) pageOf(ctx context.Context, checkpoint lanes.Checkpoint, seq uint64) (uint64, error) {
	if seq > checkpoint.Through {
		return checkpoint.Page, nil
	}
	return s.firstPage(ctx, 1, checkpoint.Page, func(read page) bool { return read.Through >= seq })
}

// firstPage finds, by binary search, the first readable page from low to high that passes a test which all later ones
// pass too. If none does, it returns high.
func (s *Store) firstPage(ctx context.Context, low, high uint64, passes func(page) bool) (uint64, error) {
	// The search may narrow down to sequences that are trimmed or unreadable, so the page itself is noted.
	first := high
	for low < high {
		middle := low + (high-low)/2
		read, err := s.pageFrom(ctx, middle)
		switch {
		case err != nil && !errors.Is(err, lanes.ErrAbsent):
			return 0, err
		case err != nil || read.Page >= high:
			high = middle
		case passes(read):
			first, high = read.Page, middle
		default:
			low = read.Page + 1
		}
	}
	return first, nil
}

// RowsBefore yields the matching rows below a log sequence, newest first, from the pages up to the checkpoint.
func (s *Store) RowsBefore(
	ctx context.Context, checkpoint lanes.Checkpoint, filter RowFilter, before uint64,
) iter.Seq2[lanes.Row, error] {
	return func(yield func(lanes.Row, error) bool) {
		seq, err := s.pageOf(ctx, checkpoint, before)
		// searched is the page before the last run that was searched for filter.Until.
		searched := uint64(noEnd)
		for err == nil && seq > 0 {
			var read page
			read, err = s.pageUpTo(ctx, seq)
			switch times := read.Times; {
			case times == nil || times.After >= read.Page: // The page has no times to go by.
			case times.Latest.Before(filter.Since): // The rest of the run is too early.
				seq = times.After
				continue
			case !filter.Until.IsZero() && times.After < searched: // The run's end may be too late.
				searched = times.After
				if seq, err = s.lastPageBefore(ctx, read, filter.Until); seq < read.Page {
					continue
				}
			}
			for _, row := range slices.Backward(read.Rows) {
				if row.Seq < before && filter.Matches(row) && !yield(row, nil) {
					return
				}
			}
			seq = read.earlier(filter)
		}
		if err != nil {
			yield(lanes.Row{}, err)
		}
	}
}

// earlier returns the latest page before this one that may have a row for a filter, or 0.
func (p page) earlier(filter RowFilter) (seq uint64) {
	for key, earlier := range p.Earlier {
		if (key == otherKeys || filter.covers(key)) && earlier < p.Page {
			seq = max(seq, earlier)
		}
	}
	return seq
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
