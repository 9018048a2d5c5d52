package responses

import (
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/turn"
)

// The id of a response and of each of its items ends with the turn's id, so nothing has to be stored to look one up.
const (
	responsePrefix  = "resp_"
	messagePrefix   = "msg_"
	callPrefix      = "fc_"
	reasoningPrefix = "rs_"
)

func turnOf(responseID string) turn.ID {
	return turn.ID(strings.TrimPrefix(responseID, responsePrefix))
}

// itemID returns the id of an item of which a response can have several.
func itemID(prefix string, number int, of turn.ID) string {
	return prefix + strconv.Itoa(number) + "_" + string(of)
}

// referenceTo returns what the id of a message or a call names. Any other id names a turn that is not found.
func referenceTo(id string) *chat.Reference {
	if rest, isCall := strings.CutPrefix(id, callPrefix); isCall {
		number, of, _ := strings.Cut(rest, "_")
		if call, err := strconv.Atoi(number); err == nil && call > 0 {
			return &chat.Reference{Turn: turn.ID(of), Call: call}
		}
	}
	return &chat.Reference{Turn: turn.ID(strings.TrimPrefix(id, messagePrefix))}
}
