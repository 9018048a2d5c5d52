package generic_test

import (
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/registry"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
)

type (
	config = backends.Config
	words  = []string
)

func custom(t testing.TB, c config) registry.Provider {
	t.Helper()
	return driverrig.Resolve(t, backends.Backend{ID: "my-cli"}, c)
}
