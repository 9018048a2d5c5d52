// Package scenarios tests Turnpike through its NATS and HTTP APIs, on a fleet inside the test's process. Tests that
// need the built programs, or a worker with an environment of its own, are in the folder above.
package scenarios

import (
	"testing"
	"time"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
)

// shortLease is still long enough that a busy machine does not cost a healthy worker its lease.
const shortLease = 5 * time.Second

// object is a piece of JSON, for a config file or a request.
type object = map[string]any

func TestMain(m *testing.M) { testfleet.Main(m) }

// newFleet returns a fleet with no dispatcher or worker yet. Its dispatchers will serve HTTP too.
func newFleet(t *testing.T) *testfleet.Harness {
	t.Helper()
	return testfleet.New(t, testfleet.Options{HTTP: true})
}

func asOperator(t *testing.T, server *testfleet.Dispatcher) httpcaller.Caller {
	return httpcaller.New(t, server.URL, testfleet.OperatorToken)
}
