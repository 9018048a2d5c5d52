package generic

import (
	"time"

	"github.com/turnpike/turnpike/backends"
)

// SetExitWait changes how long a generic driver waits for an exit status, so that a test does not race it.
func SetExitWait(generic backends.Driver, wait time.Duration) { generic.(*driver).exitWait = wait }
