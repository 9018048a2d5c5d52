package bundled_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/bundled"
	"github.com/turnpike/turnpike/backends/copilot"
	"github.com/turnpike/turnpike/backends/opencode"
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
	if !slices.Equal(ids, []string{
		"claude-cli", "codex-cli", "google-gemini-cli", "opencode-cli", "copilot-cli", "echo-cli",
		"anthropic", "openai",
	}) {
		t.Errorf("ids %q", ids)
	}
}

func TestCustomBackendKeepsItsConfigUnderALaterBundledID(t *testing.T) {
	t.Parallel()
	for _, backend := range []backends.Backend{opencode.Backend(), copilot.Backend()} {
		command := backend.Defaults.Command
		for _, config := range []backends.Config{
			{Command: command, Args: []string{"run", "{prompt}"}, Output: backends.OutputText},
			{Command: command, Args: []string{"acp"}, Protocol: backends.ProtocolACP},
			{Command: command, Input: backends.InputStdin},
			{Command: "/opt/bin/ask-" + command},
		} {
			got := driverrig.Resolve(t, backend, config)
			want := driverrig.Resolve(t, backends.Backend{ID: backend.ID}, config)
			if !reflect.DeepEqual(got.Config, want.Config) ||
				reflect.TypeOf(got.Driver) != reflect.TypeOf(want.Driver) {
				t.Errorf("%+v became %+v, run by %T", config, got.Config, got.Driver)
			}
		}
		moved := driverrig.Resolve(t, backend, backends.Config{Command: "/opt/bin/" + command})
		if !moved.Driver.Traits().Confined {
			t.Errorf("%s at another path is run by %T", backend.ID, moved.Driver)
		}
	}
}
