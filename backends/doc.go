// Package backends is the API for adding an AI CLI or a model API to Turnpike. The bundled backends, in the
// subpackages, are built on it too.
//
// # A backend
//
// A [Backend] describes a provider, which is the first half of a model's name, provider/model. Most CLIs need only an
// ID and a default [Config]: the generic runner then builds the command line, starts the CLI for each turn and reads
// what it prints. Pass the Backend to worker.Main in a program of your own.
//
// # A driver
//
// A CLI that speaks a protocol of its own needs a [Driver], which Backend.NewDriver returns.
// A worker uses it like this:
//
//  1. Probe checks that the host can run the backend, and Login says who it would run as.
//  2. Start gets a [Launch], and returns a [Process] that holds one conversation's session.
//  3. Process.Run answers one [Prompt].
//  4. If the driver's [Traits] say Warm, the Process is kept. For each later turn, Adapt gets that turn's [Setup], and
//     Run is called again.
//  5. Close ends the Process: after any error, or when it is no longer needed.
//
// Start a CLI through Host.Guard, so that it ends when the worker does. [Config.LookPath], [Config.Environ] and
// [ProbeVersion] find the command, build its environment and check its version.
//
// # The answer
//
// Run gives the answer to a [Stream] as it arrives, with [Stream.Delta], and reports tool calls with [Stream.Tool].
// What went to the Stream is what the caller sees and what is stored. The Stream also has a watchdog, which ends a run
// that stays silent for too long. Run must succeed only if the answer is whole; [CheckEnding] knows the vendors' stop
// reasons.
//
// # The caller's options
//
// The worker applies stop texts and token limits, asks in words for an answer that fits a schema, and checks that
// answer, so a driver gets all that by doing nothing. [Traits] lists what a driver can do better by its own means, and
// what only it can do: offer the caller's functions, take PDFs, and ask before a tool runs.
//
// # Failures
//
// Run returns an [*Error], whose class decides whether the turn is retried, goes to a fallback model or fails, and
// whether the login gets a cooldown. Make one with [Classify] from a vendor's message, with [Reported] when the driver
// knows the class, or with [Killed] when the CLI died. A failed run that had tools is not run again, since it may have
// changed something, unless the driver has called [Stream.AllToolsReported].
//
// # What only the worker calls
//
// A driver has no use for [Backend.Configure], [NewStream], [Stream.Finish], [Stream.Cut], [Stream.TakeSummary],
// [Stream.Close], [Error.WithoutQuotes] and [Error.InResumedSession], except to test itself.
package backends
