package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
)

// The counts are the log's charges, summed up so that they outlast the entries. There is one record for each account
// and day, which says how far it has counted. So anyone may add the same charges again, at any time.
const (
	countArea area = "count"
	// countMarkTail ends the subject of the countMark.
	countMarkTail = "through"
	// parallelDays is how many days' records are written at once.
	parallelDays = 16
	// codeStoreFailed is the answer of a stream that has reached its max_bytes.
	codeStoreFailed natsjs.ErrorCode = 10077
)

// countMark says that every charge up to a place in the log is in the stored days.
type countMark struct {
	Through logPlace `json:"through"`
	// At is the time of the log's record there, if known.
	At time.Time `json:"at,omitzero"`

	// revision is the mark's own sequence. moved says that the stored mark is of an earlier history.
	revision uint64
	moved    bool
}

func (s *Store) countStream(replicas int, allowed allowance) natsjs.StreamConfig {
	config := allowed.fit(countArea, s.withCommonConfig(countArea, natsjs.StreamConfig{MaxMsgsPerSubject: 1}, replicas))
	config.Discard = natsjs.DiscardNew
	return config
}

// readCountMark returns the place from which the log is still to be counted. If the log has lost its end, what was
// counted of that stays, since the tokens were used, and counting goes on where the two histories part.
func (s *Store) readCountMark(ctx context.Context) (countMark, error) {
	found, err := s.getLast(ctx, countArea, countMarkTail)
	mark, err := decode[countMark](found, err)
	if errors.Is(err, lanes.ErrAbsent) || errors.Is(err, lanes.ErrMalformed) {
		return countMark{revision: found.seq}, nil
	} else if err != nil {
		return mark, err
	}
	mark.revision = found.seq
	err = s.CheckAnchor(ctx, lanes.Anchor{Seq: mark.Through.Seq, At: mark.At})
	if !errors.Is(err, lanes.ErrOtherHistory) {
		return mark, err
	}
	shared, err := s.lastStoredBy(ctx, found.at, mark.Through.Seq)
	place := logPlace{History: mark.Through.History + 1, Seq: shared}
	return countMark{Through: place, revision: found.seq, moved: true}, err
}

// lastStoredBy returns the log's last record, up to a sequence, that was stored by a time. It is a binary search.
func (s *Store) lastStoredBy(ctx context.Context, at time.Time, through uint64) (last uint64, _ error) {
	for high := through; last < high; {
		middle := last + (high-last+1)/2
		found, err := s.get(ctx, turnArea, selector{Seq: middle, Next: s.subject(turnArea, ">")})
		if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return 0, err
		}
		if err == nil && found.seq <= high && !found.at.After(at) {
			last = found.seq
		} else {
			high = middle - 1
		}
	}
	return last, nil
}

// readCharges returns the charges after a place, through a sequence. It misses those that are erased meanwhile, so the
// stored days must be read after it: they had those charges before the erasure began.
func (s *Store) readCharges(ctx context.Context, after logPlace, through uint64) (charges []charge, _ error) {
	err := s.readRange(ctx, turnArea, after.Seq+1, through, func(found message) error {
		event, _ := s.logEvent(found) // A record that cannot be read has no charge.
		if event.ID == "" {
			return nil
		}
		if event.LacksCharge() {
			entry, _ := s.entry(found)
			event.Charge = entry.FinalCharge()
		}
		if event.Charge != nil {
			charges = append(charges, chargeOf(event, after.History))
		}
		return nil
	})
	return charges, err
}

// SaveUsage adds the log's latest charges to the stored counts. Any number of dispatchers may do so at once.
func (s *Store) SaveUsage(ctx context.Context) error {
	mark, err := s.readCountMark(ctx)
	if err != nil {
		return fmt.Errorf("read the usage counts: %w", err)
	}
	tail, err := s.Tail(ctx)
	if err != nil {
		return err
	}
	charges, err := s.readCharges(ctx, mark.Through, tail.Seq)
	if err != nil || tail.Seq <= mark.Through.Seq && !mark.moved {
		return err
	}
	byDay := map[dayKey][]charge{}
	for _, next := range charges {
		byDay[next.key] = append(byDay[next.key], next)
	}
	saves, saving := errgroup.WithContext(ctx)
	saves.SetLimit(parallelDays)
	for key, charges := range byDay {
		saves.Go(func() error { return s.addToDay(saving, key, charges) })
	}
	if err := saves.Wait(); err != nil {
		return fmt.Errorf("save the usage counts: %w", err)
	}
	next := countMark{Through: logPlace{History: mark.Through.History, Seq: tail.Seq}, At: tail.At}
	_, err = s.put(ctx, expecting(mark.revision, record(s.subject(countArea, countMarkTail), encode(next))))
	if errors.Is(err, lanes.ErrConflict) || errors.Is(err, errWriteInFlight) {
		return nil // Another dispatcher's mark is as true, and an earlier one only makes the next reader read more.
	}
	return err
}

func (s *Store) addToDay(ctx context.Context, key dayKey, charges []charge) error {
	for {
		found, err := s.getLast(ctx, countArea, key.tail())
		day, err := decode[dayCounts](found, err)
		if errors.Is(err, lanes.ErrMalformed) {
			s.log.Warn().Err(err).Msg("counting a day's usage anew")
			day = dayCounts{}
		} else if err != nil && !errors.Is(err, lanes.ErrAbsent) {
			return err
		}
		before := day.Through
		for _, next := range charges {
			day.add(next)
		}
		if day.Through == before {
			return nil
		}
		_, err = s.put(ctx, expecting(found.seq, record(s.subject(countArea, key.tail()), encode(day))))
		if !errors.Is(err, lanes.ErrConflict) && !errors.Is(err, errWriteInFlight) {
			return err
		}
	}
}

// saveUsageBeforeErasing lets an erasure go on if the counts have no room or no stream. Removing a caller's text
// matters more, and may be what makes room.
func (s *Store) saveUsageBeforeErasing(ctx context.Context) error {
	_, err := s.info(ctx, countArea)
	if err == nil {
		err = s.SaveUsage(ctx)
	}
	if errors.Is(err, natsjs.ErrStreamNotFound) || lacksRoom(err) || codeOf(err) == codeStoreFailed {
		s.log.Warn().Err(err).Msg("erasing turns whose usage may not have been counted")
		return nil
	}
	return err
}
