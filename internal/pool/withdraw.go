package pool

import "slices"

// DropProvider closes a provider's idle and spare processes. No run that starts later gets one of them.
func (p *Pool) DropProvider(provider string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range slices.Clone(p.idle) {
		if idle.seat.provider == provider {
			p.evict(idle)
		}
	}
	if spare := p.removeSpare(provider); spare != nil {
		p.discardSpare(spare)
	}
}
