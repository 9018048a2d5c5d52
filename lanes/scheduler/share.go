package scheduler

// Share is what an account may have of the fleet.
type Share struct {
	// Weight is the account's size beside the others that wait. 0 counts as 1.
	Weight int
	// MaxRunning bounds its running turns, over all lanes. 0 sets no bound.
	MaxRunning int
	// Held says that none of its turns may start for now, as when it has used up the day's tokens.
	Held bool
}

// WaitingOf counts an account's turns that wait.
func (s *Scheduler) WaitingOf(account string) (waiting int) {
	s.EachOpen(func(open *OpenTurn) {
		if open.Waiting() && open.ID.Account() == account {
			waiting++
		}
	})
	return waiting
}
