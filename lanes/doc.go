// Package lanes holds the records of a turn and the pure transitions between them.
//
// The log is the record of all turns, and it alone decides what runs. Each change of a turn is an [Entry], appended to
// that turn's subject with a compare-and-set. A lane is a queue that only wakes workers: the scheduler (package
// scheduler) puts a [Ticket] on one for each conversation's first open turn, and a worker (package claimer) claims the
// turn in the log before it runs it. So a late or repeated ticket is harmless.
//
// A turn's chain lists the models that may answer it. Each is a candidate, and one pass along the chain is a round.
package lanes
