package generic_test

import (
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/runtest"
	"github.com/turnpike/turnpike/backends/registry"
)

type (
	config = backends.Config
	words  = []string
)

func custom(t testing.TB, c config) registry.Provider {
	t.Helper()
	return runtest.Resolve(t, backends.Backend{ID: "my-cli"}, c)
}

// fill gives every field a value, so that a key which the merge forgets shows.
