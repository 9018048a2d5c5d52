package lanes

import (
	"cmp"
	"time"

	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/turn"
)

// maxChargedName keeps a header small, whatever length the settings allow a name.
const maxChargedName = 256

// Charge is what one entry adds to its account's usage: the tokens of the attempt that the entry ends.
type Charge struct {
	// At decides the day. The entry's own time cannot, since a restore changes it.
	At     time.Time  `json:"at"`
	Model  string     `json:"model"`
	User   string     `json:"user,omitempty"`
	Tokens turn.Usage `json:"tokens,omitzero"`
}

// Spend records the tokens of a running attempt that gave no answer. Call it before the attempt is ended.
func (e Entry) Spend(tokens turn.Usage, now time.Time) Entry {
	if tokens != (turn.Usage{}) {
		e.Charge = e.newCharge(tokens, now)
	}
	return e
}

// FinalCharge returns the charge of a finished entry, or nil if its turn was for no model.
func (e Entry) FinalCharge() *Charge {
	if e.Op != "" || e.Turn.Model == "" {
		return nil
	}
	return cmp.Or(e.Charge, e.newCharge(e.Turn.Usage, e.Turn.FinishedAt))
}

func (e Entry) newCharge(tokens turn.Usage, now time.Time) *Charge {
	return &Charge{
		At: now.UTC(), Tokens: tokens,
		Model: clip.Text(e.Turn.Model, maxChargedName), User: clip.Text(e.Turn.User, maxChargedName),
	}
}

// LacksCharge reports whether the entry's charge, if it has one, must be worked out from its body. Earlier releases
// wrote none in the header.
func (h Header) LacksCharge() bool { return h.Kind == Finished && h.Op == "" && h.Charge == nil }
