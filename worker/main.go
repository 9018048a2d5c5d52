package worker

import (
	"errors"
	"fmt"
	"os"

	"github.com/turnpike/turnpike/internal/signals"
)

// Main is Run as a whole program. The first SIGINT or SIGTERM starts the drain, and a second ends it.
// SIGHUP reloads the config. It exits with 2 for bad configuration and 1 for any other error.
func Main(options Options) {
	ctx, abort, stop := signals.Notify()
	err := run(ctx, options, abort, signals.Hangups())
	stop()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "worker:", err)
	if errors.Is(err, ErrConfig) {
		os.Exit(2)
	}
	os.Exit(1)
}
