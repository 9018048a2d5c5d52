package stub

import (
	"fmt"
	"os"
	"syscall"
)

// Flag is the first argument that turns any program that links this package into the stub. A test binary can therefore
// stand in for the stub, with nothing to build.
const Flag = "--turnpike-stub-cli"

func init() {
	if len(os.Args) > 1 && os.Args[1] == Flag {
		Main(os.Args[2:])
	}
}

// Main runs the stub with these arguments, and exits.
func Main(args []string) {
	// Unlike os.Exit, syscall.Exit skips the exit hooks of the race detector and of coverage, which are slow and noisy.
	if err := runProgram(args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}
