package scheduler

import (
	"context"
	"sync"
)

// taskQueue starts functions in the order given, at most limit at a time. Adding one never blocks, so it can be done
// with the scheduler locked. It has goroutines only while it has work, and drops what is left when ctx ends.
type taskQueue struct {
	ctx   context.Context
	group *sync.WaitGroup
	limit int

	mutex   sync.Mutex
	pending []func()
	running int
}

func (s *Scheduler) newTaskQueue(limit int) *taskQueue {
	return &taskQueue{ctx: s.ctx, group: &s.group, limit: limit}
}

func (q *taskQueue) add(run func()) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.pending = append(q.pending, run)
	if q.running < q.limit {
		q.running++
		q.group.Go(q.work)
	}
}

func (q *taskQueue) work() {
	for run := q.next(); run != nil; run = q.next() {
		run()
	}
}

// next returns the next function to run, or nil if the calling goroutine is to end.
func (q *taskQueue) next() func() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.pending) == 0 || q.ctx.Err() != nil {
		q.pending = nil
		q.running--
		return nil
	}
	run := q.pending[0]
	q.pending[0] = nil // Otherwise the slice's array would keep the function alive.
	q.pending = q.pending[1:]
	return run
}

// changeLimit lets one more function run at a time, or one fewer. It is called from a function that the queue runs.
func (q *taskQueue) changeLimit(by int) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.limit += by
	if len(q.pending) > 0 && q.running < q.limit {
		q.running++
		q.group.Go(q.work)
	}
}
