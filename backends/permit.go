package backends

import "context"

// Ask says which of the model's tool calls need the worker's permission. Whatever it is, a call that the user's own
// settings of the CLI deny stays denied, and a call of one of Setup.Functions or of the bridge needs no permission.
type Ask string

// The values of Setup.Ask, which is AskNever under PolicyDeny.
const (
	// AskNever leaves every call to the Policy.
	AskNever Ask = ""
	// AskCommands covers every shell command, even one that the CLI holds to be harmless, and every other call that
	// the Policy would not let run.
	AskCommands Ask = "commands"
	// AskAlways also covers every edit of a file.
	AskAlways Ask = "always"
)

// Action is a tool call that has not run yet.
type Action struct {
	// ID, Name and Input are as in the call's turn.Tool. Input is whole, and has all that decides what the call does.
	ID, Name, Input string
	// Command is the command line of a shell call that asks for nothing else, such as another folder or a way out of a
	// sandbox. It is as the model wrote it, without the shell that the CLI wraps it in. Only such a call can be on the
	// list of those that run unasked.
	Command string
	// Unconfined says that the call would act outside the sandbox that Traits.ConfinesCommands promises.
	Unconfined bool
}

// Decision is the answer to an Action. Reason is for the model, and is set for every denial.
type Decision struct {
	Allow  bool
	Reason string
}

// EndedUnapproved is the Reason for a call that still waited when its run ended.
const EndedUnapproved = "The turn ended before this call was approved."

// Permit decides whether a call may run, this once. Unlike the Stream's other methods it blocks, for minutes if a
// person is asked, so keep reading the CLI meanwhile. It denies the call once ctx ends, which should be when the run's
// context does or when the CLI withdraws its question. The driver still reports the call with Stream.Tool.
func (s *Stream) Permit(ctx context.Context, action Action) Decision {
	if s.permit == nil {
		return Decision{Reason: "This call needs an approval, and nobody is there to give one."}
	}
	s.Waiting("approval "+action.ID, true)
	defer s.Waiting("approval "+action.ID, false)
	decision := s.permit(ctx, action)
	if ctx.Err() != nil {
		return Decision{Reason: EndedUnapproved}
	}
	return decision
}
