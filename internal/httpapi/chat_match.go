package httpapi

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/internal/watch"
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
	// Unfinished says that the digest's messages end with a turn that may have acted but gave no whole answer.
	Unfinished bool `json:"unfinished,omitempty"`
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

// maxUnanswered bounds the lookups for a request that ends in many user messages.
const maxUnanswered = 8

// A match is a point in the request's messages at which a stored conversation may end.
type match struct {
	key digest
	// fresh is how many of the fresh messages lie before the point.
	fresh int
	hint  hint
}

// candidates returns the points to look up, best first: behind each fresh message but the last, which may have gone
// unanswered; behind the last answer; and behind the last message, which may be sent for a second time.
func (c *chat) candidates() []match {
	var points []match
	if len(c.dialogue.past) > 0 {
		points = append(points, match{key: c.before})
	}
	key, count := c.before, len(c.dialogue.fresh)
	for index, next := range c.dialogue.fresh[:count-1] {
		key = key.after(next)
		if count-index-1 <= maxUnanswered {
			points = append(points, match{key: key, fresh: index + 1})
		}
	}
	slices.Reverse(points)
	return append(points, match{key: c.asked, fresh: count})
}

// start extends the conversation that the messages lead to. If there is none, or it has gone on since, as after an
// edit or a regenerate, it seeds a new one.
func (c *chat) start() (turn.Turn, *watch.Watcher, error) {
	seed := c.dialogue
	if c.base.Stateless {
		return c.seed(seed)
	}
	for _, point := range c.candidates() {
		var err error
		if point.hint, err = c.hint(c.ctx, point.key); err != nil {
			c.Log.Warn().Err(err).Msg("could not look up a chat, so it gets a new conversation")
			break
		}
		if point.hint.Unfinished {
			seed = seed.withWarning(point.fresh)
			c.resent = point.key == c.asked
		}
		extension := c.dialogue
		if point.fresh < len(extension.fresh) {
			extension.told = point.fresh
		}
		if point.hint.Conversation == "" || c.wouldBeCut(point.hint) || c.tooLongToRetell(extension) {
			continue
		}
		request := c.base
		request.Conversation, request.After = point.hint.Conversation, point.hint.Turn
		started, watcher, err := c.store(extension.extend(request))
		if !refusedWith(err, turn.CodeConflict, turn.CodeNotFound) {
			c.extended = &point
			return started, watcher, err
		}
	}
	return c.seed(seed)
}

func (c *chat) seed(whole dialogue) (turn.Turn, *watch.Watcher, error) {
	request, omitted, err := whole.seed(c.base, c.Limits)
	if omitted > 0 {
		c.writer.Header().Set("X-Turnpike-Omitted-Images", strconv.Itoa(omitted))
	}
	return c.store(request, err)
}

// tooLongToRetell reports whether the worker might cut the messages that the extension leaves for it to repeat.
func (c *chat) tooLongToRetell(extension dialogue) bool {
	return c.overflowsPrelude(extension.fresh[:extension.told])
}

func (c *chat) overflowsPrelude(messages []message) bool {
	// Half the prelude is left for its own wording, beyond the tags around each message.
	const tagChars = 40
	size := 0
	for _, next := range messages {
		size += tagChars + len(next.text)
	}
	return size > c.Limits.PreludeChars/2
}

// wouldBeCut reports whether the model would know less than the messages say: because a reset policy falls due, or
// because it would go on from a prelude, which has no images and a size limit.
func (c *chat) wouldBeCut(last hint) bool {
	if c.Config.Reset.Expired(c.base.Channel, last.At, time.Now().Add(storeTimeout)) {
		return true
	}
	if last.Session && last.Model == c.base.Model {
		return false
	}
	return c.overflowsPrelude(c.dialogue.past) || len(c.dialogue.pastImages()) > 0
}

func (c *chat) store(request turn.Request, err error) (turn.Turn, *watch.Watcher, error) {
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
	if c.base.Stateless {
		return
	}
	answered := c.asked.after(message{role: turn.Assistant, text: sent})
	next := hint{Model: c.base.Model, At: ended.CreatedAt}
	// Only a model's answer changes the session: a command leaves it as it was, and any other turn is rolled back.
	if c.extended != nil && (ended.State != turn.Succeeded || ended.Model == "") {
		next = c.extended.hint
	}
	next.Turn, next.Conversation = ended.ID, ended.Conversation

	switch {
	case ended.State == turn.Succeeded:
		if ended.Session != nil && len(ended.Attempts) > 0 {
			// A fallback's session is of no use to the model that the next turn tries first.
			next.Session = ended.Session.ID != "" && ended.Attempts[0].Model == ended.Model
		}
		next.Unfinished = false
		c.setHint(answered, next)
		if c.resent {
			c.setHint(c.asked, hint{}) // Or every new chat that starts with these words would be warned.
		}
	case !ended.State.Finished():
		// The worker has not yet confirmed the cancel, so what the turn did is unknown. A new conversation is warned.
		c.setHint(c.asked, hint{Turn: ended.ID, Unfinished: true})
		c.setHint(answered, hint{Turn: ended.ID, Unfinished: true})
	case toolsRan(ended):
		// This conversation's next turn is told what was started. A frontend may edit the message, keep it, or keep
		// it with the half answer.
		if c.extended != nil {
			c.setHint(c.extended.key, next)
		}
		if len(c.dialogue.past) > 0 && (c.extended == nil || c.extended.key != c.before) {
			next.Unfinished = false
			c.setHint(c.before, next)
		}
		next.Unfinished = true
		c.setHint(c.asked, next)
		c.setHint(answered, next)
	case c.extended != nil && (ended.State == turn.Failed || next.Unfinished):
		// The turn left nothing behind, so the conversation still holds exactly the messages before it.
		c.setHint(c.extended.key, next)
	}
}

func refusedWith(err error, codes ...turn.Code) bool {
	return err != nil && slices.Contains(codes, turn.AsRefusal(err).Code)
}
