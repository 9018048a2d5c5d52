package dispatcher

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// maxAccountsInStatus keeps a status small, since a NATS caller may invent any number of accounts.
const maxAccountsInStatus = 200

// accountStatuses describes the accounts that the config names or that have open turns, the busiest first.
func (s *Service) accountStatuses() []turn.AccountStatus {
	current := s.Config()
	counted := map[string]turn.AccountStatus{}
	for _, name := range accountLabels(current) {
		counted[name] = turn.AccountStatus{}
	}
	delete(counted, turn.UsageOther)
	s.scheduler.EachOpen(func(open *scheduler.OpenTurn) {
		account := counted[open.ID.Account()]
		if open.Waiting() {
			account.Waiting++
		} else {
			account.Running++
		}
		counted[open.ID.Account()] = account
	})
	accounts := make([]turn.AccountStatus, 0, len(counted))
	for name, account := range counted {
		limits := current.Accounts[name]
		account.Name, account.Weight, account.TokensToday = name, max(limits.Weight, 1), s.tokensToday(name)
		account.MaxRunning, account.MaxWaiting = limits.MaxRunning, limits.MaxWaiting
		account.TokensPerDay = limits.TokensPerDay
		accounts = append(accounts, account)
	}
	slices.SortFunc(accounts, func(a, b turn.AccountStatus) int {
		return cmp.Or(cmp.Compare(b.Running+b.Waiting, a.Running+a.Waiting), cmp.Compare(a.Name, b.Name))
	})
	return accounts[:min(len(accounts), maxAccountsInStatus)]
}
