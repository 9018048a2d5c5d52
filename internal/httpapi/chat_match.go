package httpapi

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/turn"
)

// A hint leads from a digest to a turn. Hints may be lost, and what they say is checked when a turn is stored.
type hint struct {
	Turn turn.ID `json:"turn"`
	// Conversation is the name of the turn's conversation.
	Conversation string `json:"conversation,omitempty"`
	// Session says that Model, which the caller asked for, has a session that holds the whole chat.
	Session bool   `json:"session,omitempty"`
	Model   string `json:"model,omitempty"`
	// At is no later than the conversation's last answer.
	At time.Time `json:"at,omitzero"`
	// Retries is the count of the newest try that waits for the turn.
	Retries int `json:"retries,omitempty"`
}

// hint returns the zero hint if there is none.
func (c *chat) hint(ctx context.Context, of digest) (found hint, _ error) {
	value, err := c.Service.Hint(ctx, c.account, of.String())
	if json.Unmarshal(value, &found) != nil {
		found = hint{}
	}
	return found, err
}

func (c *chat) setHint(of digest, value hint) {
	data, err := json.Marshal(value)
	if err == nil {
		err = c.Service.SetHint(context.WithoutCancel(c.ctx), c.account, of.String(), data)
	}
	if err != nil {
		logs.ForTurn(c.Log, value.Turn).Warn().Err(err).Msg("could not note a chat, so its next request gets a new conversation")
	}
}

// start extends the conversation whose last answer the messages end with. If there is none, or it has gone on since,
// as after an edit or a regenerate, it seeds a new one.
func (c *chat) start() (turn.Turn, *client.Watcher, error) {
	if len(c.dialogue.past) > 0 && !c.base.Stateless {
		last, err := c.hint(c.ctx, c.before)
		if err != nil {
			c.Log.Warn().Err(err).Msg("could not look up a chat, so it gets a new conversation")
		} else if last.Turn != "" && !c.wouldBeCut(last) {
			request := c.base
			request.Conversation, request.After = last.Conversation, last.Turn
			started, watcher, err := c.store(c.dialogue.extend(request))
			if !refusedWith(err, turn.CodeConflict, turn.CodeNotFound) {
				c.extended = &last
				return started, watcher, err
			}
		}
	}
	request, omitted, err := c.dialogue.seed(c.base, c.Limits)
	if omitted > 0 {
		c.writer.Header().Set("X-Turnpike-Omitted-Images", strconv.Itoa(omitted))
	}
	return c.store(request, err)
}

// wouldBeCut reports whether the model would know less than the messages say: because a reset policy falls due, or
// because it would go on from a prelude, which has no images and a size limit.
func (c *chat) wouldBeCut(last hint) bool {
	// Half the prelude is left for its own wording, beyond the tags around each message.
	const tagChars = 40
	if c.Config.Reset.Expired(c.base.Channel, last.At, time.Now().Add(storeTimeout)) {
		return true
	}
	if last.Session && last.Model == c.base.Model {
		return false
	}
	size := 0
	for _, earlier := range c.dialogue.past {
		size += tagChars + len(earlier.text)
	}
	return size > c.Limits.PreludeChars/2 || len(c.dialogue.pastImages()) > 0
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
		next := hint{Model: c.base.Model, At: ended.CreatedAt}
		if ended.Model == "" && c.extended != nil {
			next = *c.extended // A command such as /think leaves the session as it was.
		} else if ended.Session != nil && len(ended.Attempts) > 0 {
			// A fallback's session is of no use to the model that the next turn tries first.
			next.Session = ended.Session.ID != "" && ended.Attempts[0].Model == ended.Model
		}
		next.Turn, next.Conversation = ended.ID, ended.Conversation
		c.setHint(c.asked.after(message{role: turn.Assistant, text: sent}), next)
	case toolsRan(ended):
		// Only this conversation's next turn is told what was started. A frontend may send the half answer back or not.
		next := hint{Model: c.base.Model, At: ended.CreatedAt}
		if c.extended != nil {
			next = *c.extended
		}
		next.Turn, next.Conversation = ended.ID, ended.Conversation
		c.setHint(c.asked.after(message{role: turn.Assistant, text: sent}), next)
		if len(c.dialogue.past) > 0 {
			c.setHint(c.before, next)
		}
	case ended.State == turn.Failed && c.extended != nil:
		// A failed turn is rolled back, so the session still holds exactly the messages before it.
		c.extended.Turn = ended.ID
		c.setHint(c.before, *c.extended)
	}
}

func refusedWith(err error, codes ...turn.Code) bool {
	return err != nil && slices.Contains(codes, turn.AsRefusal(err).Code)
}
