package link

import "github.com/turnpike/turnpike/internal/settings"

// Options says what a command needs from the server that link.Open connects it to.
type Options struct {
	Settings settings.Settings
	// Account is the account that the command acts as. Empty means the operator.
	Account string
	// Worker says that the command runs turns, so a private server must start a worker.
	Worker bool
	// Create lets a private server create the store if there is none.
	Create bool
	// Detach says that the command leaves its turns running. A private server is refused, since it would stop with
	// the command.
	Detach bool
	// Say tells the user what a slow step is waiting for.
	Say func(string)
}
