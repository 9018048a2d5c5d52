package scheduler

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/fleet"
	"github.com/turnpike/turnpike/turn"
)

// Store is what a scheduler needs of the store.
type Store interface {
	lanes.Log
	lanes.Index
	lanes.Messenger
	fleet.Roster
	// Reconcile removes what was derived from another history of the log, and returns the checkpoint to fold from.
	Reconcile(ctx context.Context, recovery lanes.Recovery) (lanes.Checkpoint, error)
	// AuditLog reports the entries from a sequence on that are lost, and fails the turns that may have run unrecorded.
	AuditLog(ctx context.Context, from uint64, recovery lanes.Recovery) error
	// CheckAnchor returns lanes.ErrOtherHistory if the anchor is not of the log's history.
	CheckAnchor(ctx context.Context, anchor lanes.Anchor) error
	// Tail returns the log's last record.
	Tail(ctx context.Context) (lanes.Anchor, error)
	// Follow calls apply for each entry from a sequence on, in order, until ctx ends. It returns lanes.ErrOtherHistory
	// as soon as the log lacks tail, or an entry that was applied.
	Follow(ctx context.Context, from uint64, tail lanes.Anchor, apply func(lanes.LogEvent)) error
	// End returns the log's last sequence.
	End(ctx context.Context) (uint64, error)
	// SaveConversation stores the conversation state of the finished entry at seq, unless a later entry's is stored.
	SaveConversation(ctx context.Context, id turn.ConversationID, state lanes.ConversationState, seq uint64) error
	// RestoreConversation is SaveConversation for an old entry, whose revision may be that of an earlier bucket.
	RestoreConversation(ctx context.Context, id turn.ConversationID, state lanes.ConversationState, seq uint64) error
	// Issue puts a ticket on its lane, unless it is there.
	Issue(ctx context.Context, ticket lanes.Ticket) error
	// Withdraw removes a spent ticket from its lane.
	Withdraw(ctx context.Context, ticket lanes.Ticket) error
	// Nak returns a delivered ticket to its lane, which delivers it again after the delay.
	Nak(delivery lanes.Delivery, delay time.Duration)
	// Erase removes what a conversation stored before a log sequence. If secure, it also overwrites that on disk.
	Erase(ctx context.Context, id turn.ConversationID, before uint64, secure bool) error
	// EraseStrays removes what was written late for the turns that a forget has erased. It spares all later turns.
	EraseStrays(ctx context.Context, id turn.ConversationID, before uint64) error
	// Notify sends a broadcast to every worker that is listening.
	Notify(broadcast lanes.Broadcast)
}
