// Package registry turns a backend and the user's config into a provider that is ready to run. It is apart from
// package backends because it imports the generic runner, which imports that.
package registry

import (
	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/generic"
)

// Provider is a backend with its final config and the driver that follows from it.
type Provider struct {
	Backend backends.Backend
	Config  backends.Config
	Driver  backends.Driver
}

// Resolve gives a backend its final config, and chooses the driver. An error about one key is a
// *backends.FieldError.
//
// A missing command is no error here, and is left for Probe to report. A dispatcher may route to a plugin's backend
// whose command only the workers know.
func Resolve(backend backends.Backend, user backends.Config) (Provider, error) {
	if user.Protocol == backends.ProtocolACP {
		var err error
		if backend, err = acp.Adopt(backend, user); err != nil {
			return Provider{}, err
		}
	}
	config, err := backend.Configure(user)
	if err != nil {
		return Provider{}, err
	}
	provider := Provider{Backend: backend, Config: config}
	if backend.NewDriver != nil {
		provider.Driver = backend.NewDriver(config)
	}
	switch {
	case provider.Driver != nil:
	case config.Protocol == backends.ProtocolACP:
		provider.Config = acp.WithDefaults(config)
		provider.Driver, err = acp.New(backend.ID, provider.Config)
	default:
		provider.Driver, err = generic.New(backend, config)
	}
	return provider, err
}
