package worker_test

import (
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

func TestTransformsRewriteThePromptAndTheAnswer(t *testing.T) {
	f := testfleet.New(t, testfleet.Options{})
	f.Dispatcher()
	_, err := f.Fleet.StartPluginWorker("plugin", worker.Options{Transforms: backends.Transforms{
		Input:  []backends.Replacement{{From: "red", To: "blue"}},
		Output: []backends.Replacement{{From: "basket", To: "box"}},
	}})
	check.Must(t, err)
	check.Equal(t, f.Operator().Ask(turn.Request{Model: "stub-cli/m", Message: "red basket"}).Text, "echo: blue box")
}
