package dispatcher

import (
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/lanes/scheduler"
)

// shareOf returns what an account may have of the fleet now.
func (s *Service) shareOf(account string) scheduler.Share {
	limits := s.Config().Accounts[account]
	return scheduler.Share{Weight: limits.Weight, MaxRunning: limits.MaxRunning, Held: s.budgetSpent(account, limits)}
}

func (s *Service) budgetSpent(account string, limits config.Account) bool {
	return limits.TokensPerDay > 0 && s.tokensToday(account) >= limits.TokensPerDay
}
