package turn

import "time"

// ConversationQuery selects conversations to list. The one that was active last comes first.
type ConversationQuery struct {
	// Account defaults to the caller's own. Only the operator may name another, or EveryAccount.
	Account string `json:"account,omitempty"`
	// Prefix is how the conversations' names start, in the same letter case.
	Prefix string `json:"prefix,omitempty"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitempty"`
	// Limit is the most conversations on a page: 50 unless set, and at most MaxPageTurns.
	Limit int `json:"limit,omitempty"`
}

// Conversation describes a conversation in a listing.
type Conversation struct {
	Account string `json:"account"`
	// Name is the caller's name for it, as in Request.Conversation.
	Name string `json:"conversation"`
	// Turns counts its turns in any state.
	Turns int `json:"turns"`
	// LastTurn is the turn that changed last, and LastActiveAt is when.
	LastTurn     ID        `json:"lastTurn"`
	LastActiveAt time.Time `json:"lastActiveAt"`
}

// ConversationPage is one page of conversations. It may be short, or even empty, before the listing ends.
type ConversationPage struct {
	Conversations []Conversation `json:"conversations"`
	// Next is the cursor of the following page, if More says that there is one.
	Next string `json:"next,omitempty"`
	More bool   `json:"more"`
}
