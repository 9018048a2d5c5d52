package lanes

import (
	"context"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// LogEvent is what a dispatcher sees of an entry. One without an ID only says how far the log has been read.
type LogEvent struct {
	Seq uint64
	At  time.Time
	ID  turn.ID
	Header
	Conversation *ConversationState
	// Newer says that the entry is in a later format, so Mark is unknown.
	Newer bool
}

// Row is a finished turn in the index.
type Row struct {
	Seq   uint64     `json:"seq"`
	ID    turn.ID    `json:"id"`
	State turn.State `json:"state"`
	Class turn.Class `json:"class,omitempty"`
	At    time.Time  `json:"at"`
	// Hidden rows are there for the sweep alone.
	Hidden bool `json:"hidden,omitempty"`
}

// Row returns the index row of a finished entry's note.
func (n LogEvent) Row() Row {
	return Row{Seq: n.Seq, ID: n.ID, State: n.State, Class: n.Class, At: n.At, Hidden: n.Op == OpExpire}
}

// Checkpoint is how far the log has been dealt with. It is stored with the index, so that a lost index is rebuilt.
type Checkpoint struct {
	// Page is the index page that holds the checkpoint.
	Page uint64 `json:"-"`
	// Through is the sequence up to which every finished turn is indexed, and its memory saved.
	Through uint64 `json:"through"`
	// Oldest is a sequence that no open turn was accepted before.
	Oldest uint64 `json:"oldest"`
}

// Index lists finished turns, in pages that all dispatchers append to.
type Index interface {
	Checkpoint(ctx context.Context) (Checkpoint, error)
	// Record appends a page after next.Page, and returns the latest checkpoint, which is another's if that came first.
	Record(ctx context.Context, next Checkpoint, rows []Row) (Checkpoint, error)
}
