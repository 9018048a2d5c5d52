package lanes

import (
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/turn"
)

// About returns a logger whose lines name a turn and its conversation.
func About(log zerolog.Logger, id turn.ID) *zerolog.Logger {
	return new(log.With().Str("turn", string(id)).Str("conversation", string(id.Conversation())).Logger())
}
