// Package process starts CLIs under a guard that ends them, and all their descendants, whatever becomes of the worker.
//
// The guard is a second copy of the running program, which this package takes over while it is initialised. It is
// the parent of every child, so no child exists that it does not know. The worker keeps the children's pipes.
package process
