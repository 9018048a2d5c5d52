package testfleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"
)

// isolated says that Main has replaced the environment.
var isolated bool

// Main is the TestMain of a package that starts fleets. It runs the tests, and fails if they leave a goroutine behind.
//
// Workers pass their environment on to CLIs, and look in it for commands and API keys. So Main first replaces the
// process's whole environment by a HOME, a TMPDIR and a PATH that are empty scratch folders.
func Main(m *testing.M, options ...goleak.Option) {
	scratch, err := os.MkdirTemp("", "turnpike-")
	if err == nil {
		err = isolate(scratch)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "prepare the tests' environment:", err)
		os.Exit(1)
	}
	exit := goleak.Cleanup(func(code int) {
		os.RemoveAll(scratch)
		os.Exit(code)
	})
	goleak.VerifyTestMain(m, append(options, exit)...)
}

func isolate(scratch string) error {
	os.Clearenv()
	for variable, name := range map[string]string{"HOME": "home", "TMPDIR": "tmp", "PATH": "path"} {
		folder := filepath.Join(scratch, name)
		if err := errors.Join(os.Mkdir(folder, 0o700), os.Setenv(variable, folder)); err != nil {
			return err
		}
	}
	isolated = true
	return nil
}
