// Package app wires Turnpike's parts together into one process: a NATS server, a dispatcher with its APIs, and a
// worker. Serve does that for a service, which stays up, and StartPrivate for a command that finds no service.
package app
