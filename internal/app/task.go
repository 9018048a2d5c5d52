package app

import "context"

// task is a blocking function that runs in the background.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func startTask(run func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = run(ctx)
	}()
	return t
}

// ended returns a channel that is closed when the task returns. For a nil task, the channel blocks for ever.
func (t *task) ended() <-chan struct{} {
	if t == nil {
		return nil
	}
	return t.done
}

// stop ends the task and returns its error. It may be called twice, and on nil.
func (t *task) stop() error {
	if t == nil {
		return nil
	}
	t.cancel()
	<-t.done
	return t.err
}
