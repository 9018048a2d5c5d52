package jetstream

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// UsageView is a copy in memory of the stored counts, with the charges that are only in the log so far. Its zero value
// is empty. Only Refresh waits for the store.
type UsageView struct {
	// refreshing guards the next two fields: the log's end at the last Refresh, and that of the counts.
	refreshing sync.Mutex
	tail       lanes.Anchor
	revision   uint64

	mutex   sync.Mutex
	loaded  bool
	through logPlace
	// followed is the last event that Follow was given.
	followed uint64
	// accounts has each account's days.
	accounts map[string]map[string]*dayCounts
}

// Follow takes the log's next event. If it returns false, the view lacks something that only Refresh can read.
func (v *UsageView) Follow(event lanes.LogEvent) (current bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	// Events repeat a sequence only if the log has gone back, and then the view must be read anew.
	v.loaded = v.loaded && event.Seq > v.followed
	v.followed = event.Seq
	switch {
	case !v.loaded || event.Seq > v.through.Seq+1:
		return false
	case event.Seq <= v.through.Seq:
		return true
	case event.LacksCharge():
		return false
	case event.Charge != nil:
		next := chargeOf(event, v.through.History)
		v.day(next.key).add(next)
	}
	v.through.Seq = event.Seq
	return true
}

// day returns a day's counts, which it adds if they are new. The view is locked.
func (v *UsageView) day(key dayKey) *dayCounts {
	if v.accounts[key.account] == nil {
		v.accounts[key.account] = map[string]*dayCounts{}
	}
	days := v.accounts[key.account]
	if days[key.day] == nil {
		days[key.day] = &dayCounts{}
	}
	return days[key.day]
}

// Refresh makes the view count all that was written to the log before the call.
func (v *UsageView) Refresh(ctx context.Context, s *Store) error {
	v.refreshing.Lock()
	defer v.refreshing.Unlock()
	counts, err := s.state(ctx, countArea)
	var mark countMark
	if err == nil {
		mark, err = s.readCountMark(ctx)
	}
	// A store that only earlier releases have served has no counts.
	if err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return err
	}
	v.mutex.Lock()
	from, valid := v.through, v.loaded
	v.mutex.Unlock()
	tail, err := s.Tail(ctx)
	if err == nil {
		err = s.CheckAnchor(ctx, v.tail)
	}
	if err != nil && !errors.Is(err, lanes.ErrOtherHistory) {
		return err
	}
	valid = valid && err == nil && from.History == mark.Through.History && from.Seq <= tail.Seq &&
		v.revision <= counts.LastSeq
	revision := v.revision
	if !valid {
		revision = 0
	}
	if !valid || mark.Through.after(from) {
		from = mark.Through
	}
	charges, err := s.readCharges(ctx, from, tail.Seq)
	if err != nil {
		return err
	}
	days, revision, err := s.readDays(ctx, revision)
	if err != nil {
		return err
	}
	v.tail, v.revision = tail, revision
	v.merge(!valid, days, charges, logPlace{History: from.History, Seq: tail.Seq})
	return nil
}

func (v *UsageView) merge(anew bool, days map[dayKey]dayCounts, charges []charge, through logPlace) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if anew {
		v.loaded, v.through, v.accounts = true, through, map[string]map[string]*dayCounts{}
	}
	for key, stored := range days {
		day := v.day(key)
		if stored.Through.after(day.Through) {
			*day = stored
		}
	}
	for _, next := range charges {
		v.day(next.key).add(next)
	}
	v.through.Seq = max(v.through.Seq, through.Seq)
}

// readDays returns the days that were stored after a revision of the counts, and the latest revision.
func (s *Store) readDays(ctx context.Context, after uint64) (map[dayKey]dayCounts, uint64, error) {
	counts, err := s.streamState(ctx, countArea)
	if err != nil || counts.LastSeq <= after {
		return nil, after, err
	}
	days := map[dayKey]dayCounts{}
	// A day that is saved meanwhile moves to the stream's end, so this reads on to the very end.
	err = s.readRange(ctx, countArea, after+1, noEnd, func(found message) error {
		after = found.seq
		account, date, isDay := strings.Cut(s.tail(countArea, found.subject), ".")
		if !isDay {
			return nil
		}
		if day, err := decode[dayCounts](found, nil); err == nil {
			days[dayKey{account: account, day: date}] = day
		} else {
			s.log.Warn().Err(err).Msg("leaving out a day's usage")
		}
		return nil
	})
	return days, after, err
}

// Tokens returns all tokens that an account used on the day of a time.
func (v *UsageView) Tokens(account string, at time.Time) int64 {
	date := dayOf(at)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	day := v.accounts[account][date]
	if day == nil {
		return 0
	}
	return day.Tokens
}

// Rows yields an account's rows, or with "" those of all, from the day of a time on. Each row has all four keys.
func (v *UsageView) Rows(account string, since time.Time) iter.Seq[turn.UsageRow] {
	return func(yield func(turn.UsageRow) bool) {
		var rows []turn.UsageRow
		for key, day := range v.days(account, since) {
			// The scheduler waits while the view is locked, so that is for one day at a time.
			v.mutex.Lock()
			rows = append(rows[:0], day.Rows...)
			v.mutex.Unlock()
			for _, row := range rows {
				row.Account, row.Day = key.account, key.day
				if !yield(row) {
					return
				}
			}
		}
	}
}

// days selects days as Rows does.
func (v *UsageView) days(account string, since time.Time) map[dayKey]*dayCounts {
	first := dayOf(since)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	accounts := []string{account}
	if account == "" {
		accounts = slices.Collect(maps.Keys(v.accounts))
	}
	selected := map[dayKey]*dayCounts{}
	for _, account := range accounts {
		for date, day := range v.accounts[account] {
			if date >= first {
				selected[dayKey{account: account, day: date}] = day
			}
		}
	}
	return selected
}

// countsAtEnd returns the log's end, and for a backup the records of the counts as they are at exactly that sequence.
func (s *Store) countsAtEnd(ctx context.Context) (end uint64, records []Record, _ error) {
	var view UsageView
	add := func(tail string, data []byte) {
		records = append(records, Record{
			Area: string(countArea), Tail: tail, At: time.Now(), Header: record("", nil).Header, Data: data,
		})
	}
	// A dispatcher may save a day that goes beyond the end which was read. Then the end is read again.
	for ahead := true; ahead; {
		if err := view.Refresh(ctx, s); err != nil {
			return 0, nil, err
		}
		ahead, records = false, nil
		for key, day := range view.days("", time.Time{}) {
			ahead = ahead || day.Through.History == view.through.History && day.Through.Seq > view.through.Seq
			add(key.tail(), encode(day))
		}
	}
	if len(records) > 0 {
		add(countMarkTail, encode(countMark{Through: view.through}))
	}
	return view.through.Seq, records, nil
}
