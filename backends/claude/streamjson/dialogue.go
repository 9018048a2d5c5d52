package streamjson

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// Entry is a message, or one block of it, as Claude also writes it to the session file.
type Entry struct {
	// Type is "user" or "assistant".
	Type    string          `json:"type"`
	UUID    string          `json:"uuid"`
	Message json.RawMessage `json:"message"`
	// IsMeta marks what Claude Code itself says in the user's name.
	IsMeta bool `json:"isMeta,omitempty"`
}

// Dialogue returns the entries that Claude has printed in this run. It is kept only if there are functions.
func (p *Parser) Dialogue() []Entry { return p.dialogue }

// Compacted reports whether Claude has compacted the session in this run.
func (p *Parser) Compacted() bool { return p.compacted }

func (p *Parser) trackDialogue(line *outputLine, raw []byte) {
	p.dialogue = slices.DeleteFunc(p.dialogue, func(entry Entry) bool {
		return slices.Contains(line.Retracted, entry.UUID)
	})
	isReply := line.Type == "assistant" && line.UUID == p.lastReply
	if isReply || line.Type == "user" && line.UUID != "" {
		message := json.RawMessage(gjson.GetBytes(raw, "message").Raw)
		p.dialogue = append(p.dialogue,
			Entry{Type: line.Type, UUID: line.UUID, Message: message, IsMeta: line.Synthetic})
	}
}

// SessionID returns the session's id as Claude has printed it.
func (p *Parser) SessionID() string { return p.sessionID }
