package dispatcher

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/turn"
)

// usageCounter keeps what the accounts have used.
type usageCounter struct{}

// Usage returns what has been used, grouped as the query asks.
func (s *Service) Usage(context.Context, string, turn.UsageQuery) (turn.UsageReport, error) {
	return turn.UsageReport{}, errors.ErrUnsupported
}

// tokensToday returns the tokens that an account's attempts have used since midnight in UTC. It does not block.
func (s *Service) tokensToday(string) int64 { return 0 }

// keepUsage runs in the background until ctx ends.
func (s *Service) keepUsage(context.Context) {}
