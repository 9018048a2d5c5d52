package jetstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnpike/turnpike/lanes"
)

// pageTimes says when the turns of a run of pages finished, so that a listing can skip to a time. The rows' own times
// would not do: a restore changes them, and a worker's clock may differ from the store's. A run ends at the page that
// has the pageTimes. Earlier releases wrote none, so a new run begins after each of their pages.
type pageTimes struct {
	// After is the page before the run.
	After uint64 `json:"after"`
	// Latest is the latest time at which a turn of the run finished.
	Latest time.Time `json:"latest"`
	// Disorder is the most by which a turn of the run finished earlier than one that the log has before it.
	Disorder time.Duration `json:"disorder,omitempty"`
}

// nextTimes returns the times of the page that follows this one.
func (p page) nextTimes(rows []lanes.Row) *pageTimes {
	times := pageTimes{After: p.Page}
	if p.Times != nil {
		times = *p.Times
	}
	for _, row := range rows {
		if row.FinishedAt.After(times.Latest) {
			times.Latest = row.FinishedAt
		} else if !row.FinishedAt.IsZero() {
			times.Disorder = max(times.Disorder, times.Latest.Sub(row.FinishedAt))
		}
	}
	return &times
}

// completeRows returns the rows with what the headers of their entries did not tell.
func (s *Store) completeRows(ctx context.Context, rows []lanes.Row) ([]lanes.Row, error) {
	rows = slices.Clone(rows)
	for index, row := range rows {
		if row.Hidden || !row.FinishedAt.IsZero() {
			continue
		}
		entry, err := s.At(ctx, row.Seq)
		switch {
		case err == nil:
			rows[index].FinishedAt = entry.Turn.FinishedAt
			rows[index].Tags = lanes.TagsOf(entry.Turn.Model, entry.Turn.User)
		case errors.Is(err, lanes.ErrAbsent), errors.Is(err, lanes.ErrMalformed): // No listing shows it.
		default:
			return nil, err
		}
	}
	return rows, nil
}

// lastPageBefore returns the last page of a run that may have a turn which finished before a time. The run is the one
// that ends at last.
func (s *Store) lastPageBefore(ctx context.Context, last page, until time.Time) (uint64, error) {
	// Once any turn has finished this late, every turn after it has finished at until or later.
	late := until.Add(last.Times.Disorder)
	if last.Times.Latest.Before(late) {
		return last.Page, nil
	}
	return s.firstPage(ctx, last.Times.After+1, last.Page, func(read page) bool {
		return read.Times != nil && !read.Times.Latest.Before(late)
	})
}
