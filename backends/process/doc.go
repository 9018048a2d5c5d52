// Package process starts CLIs so that they, and all their descendants, end whatever becomes of the worker.
//
// The guard process does this. It is a second copy of the running program, which this package takes over in an init
// function. It is the parent of every child, so there is no moment at which a child runs and the guard does not know
// of it. The worker keeps the children's pipes, so their input and output do not pass through the guard.
//
// Guard, Child and link are the worker's side. guardProcess and its sweep are the guard's side. The two exchange
// messages over a socket, the wire.
package process
