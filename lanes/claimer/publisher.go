package claimer

import (
	"runtime"
	"sync"
)

// publisher sends the events of all of a worker's attempts from one goroutine. They share a connection, and thousands
// of goroutines would spend more time in waiting for it than in using it. The zero value is ready to use.
type publisher struct {
	mutex sync.Mutex
	// waiting holds the emitters that have events to send, each once.
	waiting []*emitter
	running bool
}

func (p *publisher) add(e *emitter) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.waiting = append(p.waiting, e)
	if !p.running {
		p.running = true
		go p.run()
	}
}

// run lets the emitters take turns until none has events, so that one long answer holds up no other.
func (p *publisher) run() {
	for round := p.nextRound(nil); len(round) > 0; round = p.nextRound(round) {
		for _, e := range round {
			if e.publishSome() {
				p.add(e)
			}
		}
		// On a busy worker more events come meanwhile, and then share one write. On an idle one this returns at once.
		runtime.Gosched()
	}
}

// nextRound returns the waiting emitters. Those that come later reuse the memory of the round that is over.
func (p *publisher) nextRound(over []*emitter) []*emitter {
	clear(over)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	round := p.waiting
	p.waiting = over[:0]
	p.running = len(round) > 0
	return round
}
