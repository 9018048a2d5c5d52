package app

import "context"

// background is a blocking function that runs in the background.
type background struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func startBackground(run func(context.Context) error) *background {
	ctx, cancel := context.WithCancel(context.Background())
	t := &background{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = run(ctx)
	}()
	return t
}

// ended returns a channel that is closed when the task returns. For a nil task, the channel blocks for ever.
func (t *background) ended() <-chan struct{} {
	if t == nil {
		return nil
	}
	return t.done
}

// stop ends the task and returns its error. It may be called twice, and on nil.
func (t *background) stop() error {
	if t == nil {
		return nil
	}
	t.cancel()
	<-t.done
	return t.err
}
