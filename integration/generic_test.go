package integration

import (
	"os"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// The CLI exits only once the test has seen its answer, and a second one fails if it starts before that.
func TestSerialLaneWaitsForAProcessThatLingersAfterItsAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const script = `cd "$0"; mkdir running || exit 1
echo '{"type":"result","result":"saved later"}'
until [ -e heard ]; do sleep 0.01; done; sleep 0.3; rmdir running`
	folder := t.TempDir()
	w.backends["lingering"] = backends.Config{
		Command: "/bin/sh", Args: []string{"-c", script, folder}, Env: map[string]string{"PATH": os.Getenv("PATH")},
		Output: backends.OutputJSONL, Serialize: new(true),
	}
	w.serve()
	api := w.operator()
	first := api.submit(turn.Request{Model: "lingering/m", Message: "first"})
	second := api.submit(turn.Request{Model: "lingering/m", Message: "second"})

	if got := api.succeeds(first.ID).Text; got != "saved later" {
		t.Errorf("the first turn answered %q", got)
	}
	must(t, os.WriteFile(folder+"/heard", nil, 0o600))
	if attempts := api.succeeds(second.ID).Attempts; len(attempts) != 1 {
		t.Errorf("the second turn made the attempts %s", dump(attempts))
	}
}
