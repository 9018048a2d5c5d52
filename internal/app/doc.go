// Package app wires Turnpike's parts together for the programs: Serve for those that stay up, and Open for commands.
package app
