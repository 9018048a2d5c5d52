package executor_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// failingDisk starts a fleet whose worker "a" loses its data folder in the middle of its first run, which then fails.
func failingDisk(t *testing.T, sideEffects bool) (_ *testfleet.Harness, dataDir string) {
	var toRemove atomic.Pointer[string]
	script := func(context.Context, testfleet.Run) (backends.Result, error) {
		if folder := toRemove.Swap(nil); folder != nil {
			return backends.Result{}, errors.Join(errors.New("exit status 1"), os.RemoveAll(*folder))
		}
		return backends.Result{Text: "ok"}, nil
	}
	backend := testfleet.Scripted("p", backends.Traits{}, script)
	backend.Defaults.SideEffects = &sideEffects
	fleet := testfleet.New(t, testfleet.Options{Backends: []backends.Backend{backend}})
	fleet.Dispatcher()
	dataDir = fleet.Worker("a", testfleet.OnlyBackends("p")).DataDir
	toRemove.Store(&dataDir)
	return fleet, dataDir
}

func TestWorkerWithoutItsDataFolderHandsBackItsTurnAndComesBack(t *testing.T) {
	t.Parallel()
	fleet, dataDir := failingDisk(t, false)
	api := fleet.Operator()
	id := api.Submit(turn.Request{Model: "p/m", Message: "hello"}).ID
	api.AwaitWaiting(id, "worker a has withdrawn until its data folder is usable: no such file")
	problem := api.Status().Workers[0].Offers[0].Problem
	if !strings.Contains(problem, "data folder") {
		t.Errorf("the status gives the problem %q", problem)
	}
	check.Must(t, os.Mkdir(dataDir, 0o700))
	check.Equal(t, testfleet.Outcomes(api.Succeeds(id)), "ok")
}

func TestTurnThatMayHaveActedIsNotHandedBackForAHostsFault(t *testing.T) {
	t.Parallel()
	fleet, _ := failingDisk(t, true)
	api := fleet.Operator()
	failed := api.Finish(turn.Request{Model: "p/m", Message: "acts"})
	if failed.Error.Class != turn.ClassInterrupted || !strings.Contains(failed.Error.Message, "data folder") {
		t.Errorf("the turn is %s", check.Dump(failed))
	}
	fleet.Worker("b", testfleet.OnlyBackends("p"))
	check.Equal(t, api.Ask(turn.Request{Model: "p/m", Message: "next"}).Worker, "b")
}
