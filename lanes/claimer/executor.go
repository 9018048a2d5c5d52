package claimer

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// Executor is the part of a worker that knows backends.
type Executor interface {
	// Offers returns a new slice each time.
	Offers() []turn.Offer
	// MissingWorkspaces lists the agents whose turns the worker must leave to others.
	MissingWorkspaces() []string
	// OffersChanged signals that Offers or MissingWorkspaces has news.
	OffersChanged() <-chan struct{}
	// Width is how many of a lane's turns the worker's own config allows at once; 0 means any number.
	Width(lane string) int
	// Renew sets the time at which every CLI is killed, even if the worker is frozen by then.
	Renew(until time.Time)
	// PlanAttempt tells what an attempt at the entry's turn would be like here.
	PlanAttempt(entry lanes.Entry, memory lanes.ConversationState) AttemptPlan
	// Run makes the attempt that the started entry records; claimed is the entry before that one.
	// When ctx ends it kills the CLI and returns.
	Run(ctx context.Context, started, claimed lanes.Entry, memory lanes.ConversationState, emit func(turn.Event)) Report
	Forget(conversation turn.ConversationID)
}

// AttemptPlan is what is known of an attempt before it is claimed.
type AttemptPlan struct {
	Offer turn.Offer
	// NoWorkspace says that the worker lacks the workspace of the turn's agent.
	NoWorkspace bool
	// SideEffects says that the attempt, if killed, may have changed something.
	SideEffects bool
	// Warm is the id of the worker that may still have the session's process.
	Warm string
	// Home is the name of the only workers that can resume the session.
	Home string
}

// Report is how an attempt ended: with a Setback, or else with an answer.
type Report struct {
	Failure *lanes.AttemptFailure
	Session *turn.Session

	Text string
	// LastMessageAt is the offset of the last message in Text.
	LastMessageAt int
	Usage         turn.Usage
	// Conversation is the conversation's new state, and Previous the success that this one follows.
	Conversation *lanes.ConversationState
	Previous     turn.ID
	Unfinished   []turn.ID
	Chunk        []byte
	// Committed, if set, is called once the answer is in the log.
	Committed func()
	// Released, if set, is closed once the CLI is idle or gone. The turn holds its slot and its lane until then.
	Released <-chan struct{}
}
