// Package transcript treats a conversation's history as data: read from a CLI's session file, rendered as a prelude,
// or cut into the chunks that move a session between hosts.
package transcript

import (
	"io"

	"github.com/turnpike/turnpike/turn"
)

// Past is the part of a conversation that a session has not seen.
type Past struct {
	// Summary stands for everything before Messages.
	Summary string `json:"summary,omitempty"`
	// Truncated says that Summary lost its end.
	Truncated bool `json:"truncated,omitempty"`
	// Omitted says that messages before the first one here were left out.
	Omitted  bool           `json:"omitted,omitempty"`
	Messages []turn.Message `json:"messages,omitempty"`
}

// Reader extracts a Past from a session file, keeping about budget characters in memory.
// With an error it still returns what it could read.
type Reader func(file io.Reader, budget int) (Past, error)
