// Command dispatcher accepts turns over NATS and HTTP and schedules them on workers.
package main

import (
	"fmt"
	"os"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
)

func main() {
	program.ParseServiceArgs("dispatcher", "Accepts turns over NATS and HTTP and schedules them on workers. "+
		"Run any number. Without TURNPIKE_NATS_URL it embeds a NATS server on the data folder.")
	if err := app.Serve(app.Dispatcher); err != nil {
		fmt.Fprintln(os.Stderr, "dispatcher:", err)
		os.Exit(program.ExitCode(err))
	}
}
