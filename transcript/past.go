// Package transcript carries a conversation's history from one CLI session to another, in two ways.
//
// If the next turn can resume the session, on any host, the session's file is moved: [Cut] takes what each turn added
// to it as a chunk, and [Restore] rebuilds the file from the chunks.
//
// If the next turn needs a new session, the history is read into a [Past] and sent as a prelude, which is text that
// comes before the user's message.
package transcript

import (
	"io"

	"github.com/turnpike/turnpike/turn"
)

// Past is the part of a conversation that a session has not seen.
type Past struct {
	// Summary is a summary of everything before Messages.
	Summary string `json:"summary,omitempty"`
	// Truncated says that the end of Summary was cut off.
	Truncated bool `json:"truncated,omitempty"`
	// Omitted says that messages before the first one here were left out.
	Omitted  bool           `json:"omitted,omitempty"`
	Messages []turn.Message `json:"messages,omitempty"`
}

// Reader extracts a Past from a session file, keeping about budget characters in memory.
// With an error it still returns what it could read.
type Reader func(file io.Reader, budget int) (Past, error)
