package httpapi

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/turn"
)

// A hint leads from a digest to a turn. Hints may be lost, and what they say is checked when a turn is stored.
type hint struct {
	Turn turn.ID `json:"turn"`
	// Conversation is the name of the turn's conversation.
	Conversation string `json:"conversation,omitempty"`
	// Session says that the conversation has one, and Model is what its caller asked for.
	Session bool   `json:"session,omitempty"`
	Model   string `json:"model,omitempty"`
	// Retries is the count of the newest try that waits for the turn.
	Retries int `json:"retries,omitempty"`
}

func (c *chat) hint(ctx context.Context, of digest) (found hint, ok bool) {
	value, err := c.Service.Hint(ctx, c.account, of.String())
	if err != nil {
		c.Log.Warn().Err(err).Msg("could not look up a chat, so it gets a new conversation")
	}
	ok = len(value) > 0 && json.Unmarshal(value, &found) == nil
	return found, ok
}

func (c *chat) setHint(of digest, value hint) {
	data, err := json.Marshal(value)
	if err == nil {
		err = c.Service.SetHint(context.WithoutCancel(c.ctx), c.account, of.String(), data)
	}
	if err != nil {
		c.Log.Warn().Err(err).Str("turn", string(value.Turn)).Msg("could not note a chat, so its next request gets a new conversation")
	}
}

// start extends the conversation whose last answer the messages end with. If there is none, or it has gone on since,
// as after an edit or a regenerate, it seeds a new one.
func (c *chat) start() (turn.Turn, *client.Watcher, error) {
	if len(c.dialogue.past) > 0 && !c.base.Stateless {
		if last, held := c.hint(c.ctx, c.before); held && !c.wouldBeCut(last) {
			request := c.base
			request.Conversation, request.After = last.Conversation, last.Turn
			started, watcher, err := c.store(c.dialogue.extend(request))
			if !refusedWith(err, turn.CodeConflict, turn.CodeNotFound) {
				c.extended = &last
				return started, watcher, err
			}
		}
	}
	return c.store(c.dialogue.seed(c.base))
}

// wouldBeCut reports whether the conversation would go on from a prelude too small for its messages. Half the budget
// is left for the prelude's own wording.
func (c *chat) wouldBeCut(last hint) bool {
	if last.Session && last.Model == c.base.Model {
		return false
	}
	size := 0
	for _, earlier := range c.dialogue.past {
		size += len(earlier.text)
	}
	return size > c.Limits.PreludeChars/2
}

func (c *chat) store(request turn.Request, err error) (turn.Turn, *client.Watcher, error) {
	if err == nil && c.keyed {
		// A hint would not do: the conversation in the turn's id cannot be derived from the request.
		err = c.Service.NoteKey(c.ctx, c.account, request)
	}
	if err != nil {
		return turn.Turn{}, nil, err
	}
	c.expectRetry(request.ID(c.account))
	return c.Service.Stream(c.ctx, c.account, request)
}

// remember lets the chat's next request find the conversation.
func (c *chat) remember(ended turn.Turn, sent string) {
	switch {
	case c.base.Stateless:
	case ended.State == turn.Succeeded:
		c.setHint(c.asked.after(message{role: turn.Assistant, text: sent}), hint{
			Turn: ended.ID, Conversation: ended.Conversation, Session: ended.Session != nil && ended.Session.ID != "", Model: c.base.Model,
		})
	case ended.State == turn.Failed && c.extended != nil:
		// A failed turn is rolled back, so the session still holds exactly the messages before it.
		c.extended.Turn = ended.ID
		c.setHint(c.before, *c.extended)
	}
}

func refusedWith(err error, codes ...turn.Code) bool {
	return err != nil && slices.Contains(codes, turn.AsRefusal(err).Code)
}
