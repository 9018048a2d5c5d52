package testfleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/worker"
)

// Worker is a running worker.
type Worker struct {
	// DataDir is the worker's data folder. A later worker with the same name gets the same one.
	DataDir string
	Metrics *prometheus.Registry

	drain, abort func()
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// StartWorker starts a worker, and returns once it has announced itself. A dispatcher must have started before it.
func (f *Fleet) StartWorker(name string, changes ...Setting) (*Worker, error) {
	return f.StartPluginWorker(name, worker.Options{}, changes...)
}

// StartPluginWorker is StartWorker with the Tools and Transforms of plugin. Backends come from the fleet's Options.
func (f *Fleet) StartPluginWorker(name string, plugin worker.Options, changes ...Setting) (*Worker, error) {
	p, err := f.newPart(name, changes)
	if err != nil {
		return nil, err
	}
	ctx, drain := context.WithCancel(context.Background())
	abort, ready := make(chan struct{}), make(chan struct{})
	w := &Worker{
		DataDir: p.settings.DataDir, Metrics: prometheus.NewRegistry(),
		drain: drain, abort: sync.OnceFunc(func() { close(abort) }), done: make(chan struct{}),
	}
	options := executor.Options{Tools: plugin.Tools, Transforms: plugin.Transforms}
	options.Conn, options.Log, options.Metrics = p.conn, &p.log, w.Metrics
	options.Settings, options.Config = &p.settings, p.config
	options.Abort = abort
	options.Ready = func() { close(ready) }
	go func() {
		defer close(w.done)
		defer p.conn.Close()
		w.err = executor.Serve(ctx, options)
	}()
	select {
	case <-ready:
		f.onClose(w.Abort)
		return w, nil
	case <-w.done:
		return nil, w.Abort()
	case <-time.After(check.Timeout):
		return nil, errors.Join(fmt.Errorf("worker %s is not ready; start a dispatcher first", name), w.Abort())
	}
}

// Stop drains the worker, as a first SIGTERM does. It returns once the running turns have ended.
func (w *Worker) Stop() error {
	w.drain()
	<-w.done
	return w.err
}

// Abort stops the worker without waiting for its running turns, as a second SIGTERM does.
func (w *Worker) Abort() error {
	w.drain()
	w.abort()
	return w.Stop()
}
