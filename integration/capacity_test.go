package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// submitBurst sends many large requests at once, spread over the dispatchers, and returns the accepted turns.
func submitBurst(t *testing.T, dispatchers ...*process) (accepted []turn.ID) {
	t.Helper()
	var mutex sync.Mutex
	var callers sync.WaitGroup
	for index := range 32 {
		callers.Go(func() {
			request := stubTurn(fmt.Sprint("burst", index), "hi")
			request.System = strings.Repeat("<", 200_000) // JSON makes six bytes of each.
			reply := dispatchers[index%len(dispatchers)].httpAs(testfleet.OperatorToken).Call("POST /v1/turns", request)
			if reply.StatusCode != http.StatusAccepted {
				reply.Refused(http.StatusInsufficientStorage, "forget conversations")
				return
			}
			mutex.Lock()
			defer mutex.Unlock()
			accepted = append(accepted, reply.Turn(http.StatusAccepted).ID)
		})
	}
	callers.Wait()
	if len(accepted) == 0 {
		t.Fatal("no turn was accepted")
	}
	return accepted
}

func (w *world) wantStoredAtMost(limit uint64) {
	w.t.Helper()
	var stored uint64
	for _, name := range []string{"turnpike_turns", "turnpike_objects"} {
		stored += w.streams.Get(name).CachedInfo().State.Bytes
	}
	if stored > limit {
		w.t.Errorf("%d bytes are stored, and there was room for %d", stored, limit)
	}
}

func TestABurstThroughTwoDispatchersStaysWithinTheStoresLimit(t *testing.T) {
	t.Parallel()
	const limit = 12 << 20
	w := newWorld(t)
	w.setEnv(fmt.Sprint("TURNPIKE_MAX_STORE_BYTES=", limit))
	first := w.dispatcher()
	first.awaitReadyz(http.StatusOK, "ok") // A dispatcher is ready without a worker.
	accepted := submitBurst(t, first, w.dispatcher())
	w.worker("late")
	api := w.asOperator()
	for _, id := range accepted {
		api.Succeeds(id)
	}
	w.wantStoredAtMost(limit)
}

func TestABurstLeavesTheDisksReserveFree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mountSmallDisk("data", "store")
	submitBurst(t, w.dispatcher())
	w.wantStoredAtMost((280 - 256) << 20)
}

func TestAFullStoreIsNotReadyUntilItHasRoom(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve("TURNPIKE_MAX_STORE_BYTES=200000")
	api := w.asOperator()
	// The answer is not read, since a large reply may itself pass through the store, and stay there for a while.
	api.Submit(stubTurn("big", "BYTES:300000"))
	serve.awaitReadyz(http.StatusServiceUnavailable, "TURNPIKE_MAX_STORE_BYTES")
	api.Forget("big")
	serve.awaitReadyz(http.StatusOK, "ok")
}

func TestMetadataIsRefusedOrCanBeReadBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	overHTTP := w.serve("TURNPIKE_MAX_METADATA_BYTES=4000000").httpAs(testfleet.OperatorToken)
	overNATS := w.asOperator()
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	text := func(part string, count int) string { return `"` + strings.Repeat(part, count) + `"` }
	request := stubTurn("c", "hi BYTES:90000")

	for _, metadata := range []string{nested(100), text(`\"[`, 500), text("x", 512<<10-2), "1e999"} {
		request.Metadata = []byte(metadata)
		ended := overNATS.Ask(request)
		if string(overNATS.Get(ended.ID).Metadata) != metadata {
			t.Errorf("the metadata %.20s came back changed", metadata)
		}
	}
	check.Equal(t, len(overNATS.Previews(turn.Query{})), 4)

	for metadata, code := range map[string]turn.Code{
		nested(101): turn.CodeInvalid, nested(9999): turn.CodeInvalid, text("<", 100_000): turn.CodeTooLarge,
	} {
		body := `{"model": "stub-cli/m", "message": "hi", "metadata": ` + metadata + "}"
		overHTTP.Call("POST /v1/turns", body).Refused(code.Status(), "metadata")
		request.Metadata = []byte(metadata)
		_, err := overNATS.Client.Submit(check.Context(t), request)
		testfleet.WantRefusal(t, err, code, "metadata")
	}
}
