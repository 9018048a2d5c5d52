// Package datadir decides which process may open the store in a data folder.
//
// The embedded NATS server can be opened by one process at a time, which is the folder's owner. The owner is either a
// service (`turnpike serve` or `dispatcher`), or a command that runs a private server because no service is up. Other
// commands that use a private server are its guests.
//
// Four lock files coordinate these processes:
//
//   - The owner lock is held while the store is open. The file holds the URL of a private server, and is empty for a
//     service.
//   - The gate lock is held by a process while it looks for the owner, and by a new owner until its server answers.
//     So a newcomer that finds the owner lock taken also finds a working server.
//   - The guests lock is shared by the guests of a private server, and its owner takes it exclusively before it stops.
//     A newcomer takes it before it looks for the owner, so it either makes that owner stay or waits until it is gone.
//   - The service lock is held by the one service that owns the folder or is waiting to own it.
package datadir
