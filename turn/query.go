package turn

import "time"

// EveryAccount is the Query.Account that lists across accounts. Only the operator may use it.
const EveryAccount = "*"

// MaxPageTurns is the highest Query.Limit.
const MaxPageTurns = 500

// Query selects turns to list. Open turns come first, then finished ones, each newest first.
type Query struct {
	// Account defaults to the caller's own.
	Account string `json:"account,omitempty"`
	// Conversation is the caller's name for a conversation of Account.
	Conversation string    `json:"conversation,omitempty"`
	State        State     `json:"state,omitempty"`
	Class        Class     `json:"class,omitempty"`
	Since        time.Time `json:"since,omitzero"`
	Priority     Priority  `json:"priority,omitempty"`
	User         string    `json:"user,omitempty"`
	// Until leaves out the turns that finished at that time or later. An open turn counts by when it was accepted.
	Until time.Time `json:"until,omitzero"`
	// Prefix is how the names of the turns' conversations start, in the same letter case.
	Prefix string `json:"prefix,omitempty"`
	// Model is a provider/model, or a provider for all of its models. It is matched with Turn.Model.
	Model string `json:"model,omitempty"`
	// Asking lists only the turns that have a pending approval.
	Asking bool `json:"asking,omitempty"`
	// Forward lists only finished turns, in the order in which they finished. Such a listing always returns a cursor,
	// even at its end, so a bot can keep that and later collect the turns that it missed.
	Forward bool `json:"forward,omitempty"`
	// OmitText leaves out each turn's text.
	OmitText bool `json:"brief,omitempty"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	// Limit is the most turns on a page: 50 unless set, and at most MaxPageTurns.
	Limit int `json:"limit,omitempty"`
}

// Page is one page of a listing. It may be short, or even empty, before the listing ends.
type Page struct {
	Turns []Turn `json:"turns"`
	// Next is the cursor of the following page.
	Next string `json:"next,omitempty"`
	// More says that another page is worth asking for now.
	More bool `json:"more"`
}

// Replay asks to run a failed or cancelled turn again, as a new turn at the back of its conversation.
type Replay struct {
	ID ID `json:"id"`
	// Model replaces the original's model. If the original had a list of fallbacks, even an empty one, the replay has
	// no fallbacks.
	Model string `json:"model,omitempty"`
	// Cautious skips a turn that is unsafe or pointless to replay in bulk. Replayed.Skipped says why.
	Cautious bool `json:"cautious,omitempty"`
	// DryRun makes every check and stores nothing.
	DryRun bool `json:"dryRun,omitempty"`
}

// Skip is why a turn was not replayed.
type Skip string

// The reasons to skip a replay. Only the first applies when the replay is not cautious.
const (
	SkipReplayed    Skip = "already-replayed"
	SkipInterrupted Skip = "interrupted"
	SkipSuperseded  Skip = "conversation-moved-on"
	SkipCallerGone  Skip = "caller-gone"
)

// Replayed answers a Replay.
type Replayed struct {
	// Turn is the replay: the new one, or with SkipReplayed the earlier one. Other skips and dry runs have none.
	Turn    *Turn `json:"turn,omitempty"`
	Skipped Skip  `json:"skipped,omitempty"`
}

// CancelQueued asks to cancel the waiting messages that a query would list, newest first. It spares running turns,
// resets, forgets and changes of the thinking level. The query's Limit is ignored: a call does about a second's work.
type CancelQueued struct {
	Query
	// DryRun finds the turns and cancels none.
	DryRun bool `json:"dryRun,omitempty"`
}

// CancelledPage answers a CancelQueued. While More is set, repeat the call with Next as its cursor.
type CancelledPage struct {
	// IDs has the turns that this call cancelled, or in a dry run would have.
	IDs  []ID   `json:"ids"`
	Next string `json:"next,omitempty"`
	More bool   `json:"more"`
}
