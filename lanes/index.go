package lanes

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// LogEvent is what a dispatcher that follows the log sees of an entry: its headers, without its body.
// One without an ID only says how far the log has been read.
type LogEvent struct {
	Seq uint64
	At  time.Time
	ID  turn.ID
	Header
	Conversation *ConversationState
	// Newer says that the entry is in a later format, so its Header is unknown.
	Newer bool
}

// Row is a finished turn in the index.
type Row struct {
	Seq   uint64     `json:"seq"`
	ID    turn.ID    `json:"id"`
	State turn.State `json:"state"`
	Class turn.Class `json:"class,omitempty"`
	At    time.Time  `json:"at"`
	// Hidden says that no listing shows the row. It serves only to remove the turn after the retention.
	Hidden bool `json:"hidden,omitempty"`
	// Erases says that the conversation's earlier entries are gone on purpose.
	Erases bool `json:"erases,omitempty"`
	Tags   Tags `json:"tags,omitzero"`
	// FinishedAt is the turn's own time, which unlike At is the same after a restore. It is zero if it is not known.
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// Row returns the index row of a finished entry.
func (e LogEvent) Row() Row {
	row := Row{
		Seq: e.Seq, ID: e.ID, State: e.State, Class: e.Class, At: e.At, Hidden: e.Op == OpExpire, Erases: e.Erased(),
	}
	// The charge of a failed attempt has that attempt's time and model, which need not be the turn's.
	if e.Charge != nil && (e.State == turn.Succeeded || e.Charge.Tokens == turn.Usage{}) {
		row.FinishedAt, row.Tags = e.Charge.At, TagsOf(e.Charge.Model, e.Charge.User)
	}
	return row
}

// Checkpoint is how far the log has been indexed. It is stored in the index itself, so if the index is lost, it is
// rebuilt from the start of the log.
type Checkpoint struct {
	// Page is the index page that holds the checkpoint.
	Page uint64 `json:"-"`
	// Through is the sequence up to which every finished turn is indexed, and its state saved.
	Through uint64 `json:"through"`
	// Oldest is a sequence that no open turn was accepted before.
	Oldest uint64 `json:"oldest"`
}

// Index lists finished turns, in pages that all dispatchers append to.
type Index interface {
	Checkpoint(ctx context.Context) (Checkpoint, error)
	// Record appends a page after next.Page, and returns the latest checkpoint. That is not next if another
	// dispatcher's page came first.
	Record(ctx context.Context, next Checkpoint, rows []Row) (Checkpoint, error)
}
