package claude

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

type rig struct {
	*driverrig.Rig
	t *testing.T
}

func bareRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{driverrig.Bare(t, Backend(), realcli.Claude.Model), t}
}

func realRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{driverrig.New(t, realcli.Claude, Backend()), t}
}

// write puts a file in the home. Any may be run as a script.
func (r *rig) write(name, text string) string {
	path := filepath.Join(r.Home.Dir, name)
	driverrig.Write(r.t, path, text)
	driverrig.Must(r.t, os.Chmod(path, 0o700))
	return path
}

// say runs a turn that must succeed.
func (r *rig) say(text string) (driverrig.Run, mockapi.Request) {
	r.t.Helper()
	run := r.Say(text)
	run.Answer(r.t)
	if run.SessionFile == "" && r.Provider().Driver.Traits().Portable {
		r.t.Errorf("the session file is taken to lack the turn %q", text)
	}
	return run, r.LastRequest()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
