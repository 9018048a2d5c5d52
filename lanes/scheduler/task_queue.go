package scheduler

import (
	"context"
	"sync"
)

// taskQueue runs jobs in the order given, a few at a time, without ever making the giver wait.
type taskQueue struct {
	ctx   context.Context
	group *sync.WaitGroup
	width int

	mutex   sync.Mutex
	jobs    []func()
	running int
}

func (b *taskQueue) add(job func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.jobs = append(b.jobs, job)
	if b.running < b.width {
		b.running++
		b.group.Go(b.work)
	}
}

func (b *taskQueue) work() {
	for job := b.next(); job != nil; job = b.next() {
		job()
	}
}

func (b *taskQueue) next() func() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.jobs) == 0 || b.ctx.Err() != nil {
		b.jobs = nil
		b.running--
		return nil
	}
	job := b.jobs[0]
	b.jobs[0], b.jobs = nil, b.jobs[1:]
	return job
}
