package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/lanes/claimer"
)

// releaseTimeout is short, because a service manager may wait for the guard before it restarts the worker.
const releaseTimeout = 5 * time.Second

// will is what the guard needs in order to release the turns of a worker that was killed.
type will struct {
	Worker   string
	Settings settings.Settings
}

func init() {
	process.HandleWill(func(encoded []byte) error {
		if err := carryOutWill(encoded); err != nil {
			return fmt.Errorf("the worker has died, and its turns must wait for its lease to end: %w", err)
		}
		return nil
	})
}

// leaveWill has the guard release the worker's turns if the worker is killed. A server in the worker's own process
// would die with it, and then the server's next start does that.
func (e *executor) leaveWill(conn *nats.Conn) error {
	if conn.Opts.InProcessServer != nil {
		return nil
	}
	encoded, err := json.Marshal(will{Worker: e.id, Settings: e.settings})
	if err == nil {
		e.host.Guard.SetWill(encoded)
	}
	return err
}

// carryOutWill runs in the guard process, once the worker and all its CLIs are dead.
func carryOutWill(encoded []byte) error {
	var left will
	if err := json.Unmarshal(encoded, &left); err != nil {
		return err
	}
	url, options, err := left.Settings.NATS()
	if err != nil {
		return err
	}
	options = append(options, nats.RetryOnFailedConnect(false))
	conn, err := jetstream.Connect(url, left.Settings.Namespace, zerolog.Nop(), options...)
	if err != nil {
		return err
	}
	defer conn.Close()
	store, err := jetstream.New(conn, left.Settings.Namespace, zerolog.Nop())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	err = retry.Do(ctx, func() error { return claimer.Release(ctx, store, left.Worker, left.Settings.Limits.Crashes) })
	if err != nil {
		return err
	}
	return conn.FlushWithContext(ctx)
}
