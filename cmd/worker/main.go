// Command worker runs turns on the backends that this host has.
package main

import (
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/worker"
)

func main() {
	program.ParseServiceArgs("worker", "Runs turns on the backends that this host has. Run any number. "+
		"Without TURNPIKE_NATS_URL it joins the dispatcher that serves the data folder.")
	worker.Main(worker.Options{})
}
