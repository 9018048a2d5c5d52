package dispatcher

import "github.com/turnpike/turnpike/lanes/scheduler"

// shareOf returns what an account may have of the fleet now.
func (s *Service) shareOf(account string) scheduler.Share {
	limits := s.Config().Accounts[account]
	spent := limits.TokensPerDay > 0 && s.tokensToday(account) >= limits.TokensPerDay
	return scheduler.Share{Weight: limits.Weight, MaxRunning: limits.MaxRunning, Held: spent}
}
