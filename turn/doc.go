// Package turn defines what callers, dispatchers and workers exchange: requests, turns, events and failures.
//
// A turn is one message and what became of it. A caller sends a [Request], and either gets a [Refusal] or an accepted
// [Turn]. The turn then makes one or more attempts, each on one model, and reports its progress as [Event] values. It
// ends with an answer, with a [Failure], or cancelled.
package turn
