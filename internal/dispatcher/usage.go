package dispatcher

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	// usageSaveGap bounds how much of the log is read again by a dispatcher that starts, and before an erasure.
	usageSaveGap = 15 * time.Second
	// usageRefreshGap is the least time between two reads of what the scheduler's events did not tell.
	usageRefreshGap = 20 * time.Millisecond
	usageLoadWait   = 3 * time.Second
)

// usageCounter keeps what the accounts have used.
type usageCounter struct {
	view jetstream.UsageView
	// behind asks keepUsage to refresh the view.
	behind chan struct{}
}

// follow counts an event of the log. It does not block.
func (c *usageCounter) follow(event lanes.LogEvent) {
	if !c.view.Follow(event) {
		c.askForRefresh()
	}
}

func (c *usageCounter) askForRefresh() {
	select {
	case c.behind <- struct{}{}:
	default:
	}
}

// Usage returns what has been used, grouped as the query asks.
func (s *Service) Usage(ctx context.Context, account string, query turn.UsageQuery) (turn.UsageReport, error) {
	if err := turn.CheckAccount(account); err != nil {
		return turn.UsageReport{}, err
	}
	by := query.By
	if len(by) == 0 {
		by = []turn.UsageKey{turn.ByAccount, turn.ByModel}
	}
	for _, key := range by {
		if !slices.Contains([]turn.UsageKey{turn.ByAccount, turn.ByModel, turn.ByUser, turn.ByDay}, key) {
			return turn.UsageReport{}, turn.Refuse(turn.CodeInvalid,
				"usage cannot be grouped by %.40q; give any of account, model, user and day", key)
		}
	}
	if err := s.retry(ctx, s.refreshUsage); err != nil {
		return turn.UsageReport{}, err
	}
	if account == turn.Operator {
		account = ""
	}
	return turn.UsageReport{Rows: groupUsage(s.usage.view.Rows(account, query.Since), by)}, nil
}

// groupUsage sums the rows that agree in the given keys. It sorts the sums by day, account, model and user.
func groupUsage(rows iter.Seq[turn.UsageRow], by []turn.UsageKey) []turn.UsageRow {
	type group struct{ account, model, user, day string }
	keep := func(key turn.UsageKey, value string) string {
		if slices.Contains(by, key) {
			return value
		}
		return ""
	}
	sums := []turn.UsageRow{}
	indexes := map[group]int{}
	for row := range rows {
		key := group{
			account: keep(turn.ByAccount, row.Account), model: keep(turn.ByModel, row.Model),
			user: keep(turn.ByUser, row.User), day: keep(turn.ByDay, row.Day),
		}
		index, known := indexes[key]
		if !known {
			index = len(sums)
			indexes[key] = index
			sums = append(sums, turn.UsageRow{Account: key.account, Model: key.model, User: key.user, Day: key.day})
		}
		sums[index].Add(row)
	}
	slices.SortFunc(sums, func(a, b turn.UsageRow) int {
		return cmp.Or(strings.Compare(a.Day, b.Day), strings.Compare(a.Account, b.Account),
			strings.Compare(a.Model, b.Model), strings.Compare(a.User, b.User))
	})
	return sums
}

// tokensToday returns the tokens that an account's ended attempts have used since midnight in UTC, over the whole
// fleet. All four kinds count, cached ones too. It does not block.
func (s *Service) tokensToday(account string) int64 {
	return s.usage.view.Tokens(account, s.fleet.Now())
}

func (s *Service) refreshUsage(ctx context.Context) error { return s.usage.view.Refresh(ctx, s.store) }

// loadUsage comes before the scheduler starts, which would otherwise run the turns of an account that has used up its
// tokens. It does not wait long, since a store that an earlier release served has its whole log to count.
func (s *Service) loadUsage(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, usageLoadWait)
	defer cancel()
	_ = s.refreshUsage(ctx) // keepUsage tries again.
}

// keepUsage keeps the view of the usage current, and saves the counts from time to time, until ctx ends.
func (s *Service) keepUsage(ctx context.Context) {
	s.usage.behind = make(chan struct{}, 1)
	s.metrics.service.Store(s)
	if s.options.Role != RoleReader {
		s.background.Go(func() { s.keepSavingUsage(ctx) })
	}
	for failures := 0; ctx.Err() == nil; {
		if err := s.refreshUsage(ctx); err != nil {
			retry.BackOff(ctx, failures)
			failures++
			continue
		}
		failures = 0
		retry.Sleep(ctx, usageRefreshGap)
		select {
		case <-s.usage.behind:
		case <-time.After(usageSaveGap):
		case <-ctx.Done():
		}
	}
}

func (s *Service) keepSavingUsage(ctx context.Context) {
	for {
		if err := s.store.SaveUsage(ctx); err != nil && ctx.Err() == nil {
			s.options.Log.Warn().Err(err).Msg("the usage counts were not saved; the next try goes on from here")
		}
		if !retry.Sleep(ctx, usageSaveGap) {
			return
		}
	}
}
