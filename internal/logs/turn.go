// Package logs gives the log lines about a turn the same fields in every process.
package logs

import (
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/turn"
)

// ForTurn returns a logger whose lines name a turn and its conversation.
func ForTurn(log zerolog.Logger, id turn.ID) *zerolog.Logger {
	return new(log.With().Str("turn", string(id)).Str("conversation", string(id.Conversation())).Logger())
}
