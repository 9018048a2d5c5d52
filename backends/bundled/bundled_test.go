package bundled_test

import (
	"slices"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
)

func TestEveryBundledBackendIsParallelAndConfinedWithNoConfig(t *testing.T) {
	t.Parallel()
	var ids []string
	for _, backend := range bundled.All() {
		ids = append(ids, backend.ID)
		provider := driverrig.Resolve(t, backend, backends.Config{})
		if provider.Config.Width() != 0 || !provider.Driver.Traits().Confined {
			t.Errorf("%s: width %d, %+v", backend.ID, provider.Config.Width(), provider.Driver.Traits())
		}
	}
	if !slices.Equal(ids, []string{"claude-cli", "codex-cli", "google-gemini-cli", "echo-cli", "anthropic", "openai"}) {
		t.Errorf("ids %q", ids)
	}
}
