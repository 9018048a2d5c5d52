package backends

import (
	"context"

	"github.com/turnpike/turnpike/turn"
)

// genericDriver runs any CLI from its config alone, as one process a turn.
type genericDriver struct {
	backend Backend
	config  Config
}

func newGenericDriver(backend Backend, config Config) *genericDriver {
	return &genericDriver{backend: backend, config: config}
}

func (d *genericDriver) Traits() Traits { return Traits{} }

func (d *genericDriver) Probe(_ context.Context, host Host) (Install, error) {
	path, err := d.config.LookPath(d.backend.ID, host.Env)
	return Install{Path: path}, err
}

func (d *genericDriver) Login(Host) Login { return Login{} }

func (d *genericDriver) Start(context.Context, Launch) (Process, error) {
	return nil, Reported(turn.ClassUnavailable, "the generic runner is not built yet")
}
