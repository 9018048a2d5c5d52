package pool

import (
	"context"

	"github.com/turnpike/turnpike/backends"
)

// Run takes a job for a new session through all the steps of a run, for a caller that has nothing to do between them.
func (p *Pool) Run(ctx context.Context, job Job) (backends.Result, error) {
	run, err := p.Begin(ctx, job)
	if err != nil {
		return backends.Result{}, err
	}
	run.awaitStart()
	if err := run.Start(nil); err != nil {
		return backends.Result{}, run.Fail(err)
	}
	result, err := run.Ask()
	if err != nil {
		return backends.Result{}, run.Fail(err)
	}
	run.Release()
	return result, nil
}
