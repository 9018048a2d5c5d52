package chat

import (
	"context"
	"encoding/json"
	"time"

	"github.com/turnpike/turnpike/internal/logs"
	"github.com/turnpike/turnpike/turn"
)

// A hint leads from a digest to a turn. It may be lost or out of date: the dispatcher refuses to extend a conversation
// whose last turn is another, and the request then forks it or seeds a new one.
type hint struct {
	Turn turn.ID `json:"turn"`
	// Conversation is the name of the turn's conversation, if that can be extended.
	Conversation string `json:"conversation,omitempty"`
	// Answer is the successful turn after which a conversation held exactly the digest's messages, if there is one.
	// Turn may be a later one that failed.
	Answer turn.ID `json:"answer,omitempty"`
	// Session says that Model, which the caller asked for, has a session that holds the whole chat.
	Session bool   `json:"session,omitempty"`
	Model   string `json:"model,omitempty"`
	// Portable says that a fork gets that session too.
	Portable bool `json:"portable,omitempty"`
	// At is when the conversation's last answer was asked for. The reset policies count from it.
	At time.Time `json:"at,omitzero"`
	// Unfinished says that the digest's messages end with a turn that may have acted but gave no whole answer.
	Unfinished bool `json:"unfinished,omitempty"`
	// Unwatched says that the digest's messages end with a turn that ran in the background, so how it ended is unknown.
	Unwatched bool `json:"unwatched,omitempty"`
	// Retries is set in a hint for a whole request. It is the retry count of the newest try that waits for the turn.
	Retries int `json:"retries,omitempty"`
}

// hint returns the zero hint if there is none.
func (r *run) hint(ctx context.Context, of digest) (hint, error) {
	value, err := r.service.Dispatcher.Hint(ctx, r.request.Account, of.String())
	var found hint
	if malformed := json.Unmarshal(value, &found); malformed != nil {
		found = hint{}
	}
	if found.Unwatched && err == nil {
		ran, err := r.service.Dispatcher.Get(ctx, r.request.Account, found.Turn)
		found.Unfinished = err == nil && ran.State != turn.Succeeded && ran.MayHaveActed()
	}
	return found, err
}

// keptSession reports whether a successful turn left a session that the next turn can use. A fallback's session is of
// no use to the model that the next turn tries first.
func keptSession(ended turn.Turn) bool {
	return ended.Session != nil && ended.Session.ID != "" &&
		len(ended.Attempts) > 0 && ended.Attempts[0].Model == ended.Model
}

func (r *run) setHint(ctx context.Context, of digest, value hint) {
	data, err := json.Marshal(value)
	if err == nil {
		err = r.service.Dispatcher.SetHint(context.WithoutCancel(ctx), r.request.Account, of.String(), data)
	}
	if err != nil {
		logs.ForTurn(r.service.Log, value.Turn).Warn().Err(err).
			Msg("could not store a chat's hint, so its next request gets a new conversation")
	}
}

// remember stores the hints by which the chat's next request finds the conversation. sent is the text that the
// caller got, and so may send back as the assistant's message.
func (r *run) remember(ctx context.Context, ended turn.Turn, sent string) {
	if r.base.Stateless {
		return
	}
	answer := Message{Role: turn.Assistant, Text: sent, Calls: ended.ToolCalls}
	next := hint{Model: r.base.Model, At: ended.CreatedAt}
	// Only a model's answer changes the session: a command leaves it as it was, and any other turn is rolled back.
	if r.extended != nil && (ended.State != turn.Succeeded || ended.Model == "") {
		next = r.extended.hint
	}
	next.Turn = ended.ID
	next.Conversation = ended.Conversation

	switch {
	case ended.State == turn.Succeeded:
		if ended.Session != nil && len(ended.Attempts) > 0 {
			next.Session, next.Portable = keptSession(ended), ended.Session.Portable
		}
		next.Answer, next.Unfinished = ended.ID, false
		r.setHint(ctx, r.chatDigest.after(answer), next)
		if r.resent {
			r.setHint(ctx, r.askedDigest, hint{}) // Otherwise every new chat with these words would be warned.
		}
	case !ended.State.Finished():
		// The worker has not yet confirmed the cancel, so what the turn did is unknown. A new conversation is warned.
		r.setHint(ctx, r.askedDigest, hint{Turn: ended.ID, Unfinished: true})
		r.setHint(ctx, r.askedDigest.after(answer), hint{Turn: ended.ID, Unfinished: true})
	case ended.MayHaveActed():
		// Only this conversation's next turn is told what was started, so every likely next request must lead to it.
		// A frontend may edit the message, keep it, or keep it with the half answer.
		if r.extended != nil {
			r.setHint(ctx, r.extended.key, next)
		}
		next.Answer = ""
		if r.hasPast && (r.extended == nil || r.extended.key != r.pastDigest) {
			next.Unfinished = false
			r.setHint(ctx, r.pastDigest, next)
		}
		next.Unfinished = true
		r.setHint(ctx, r.askedDigest, next)
		r.setHint(ctx, r.askedDigest.after(answer), next)
	case r.extended != nil && !r.forked && (ended.State == turn.Failed || next.Unfinished):
		// The turn left nothing behind, so the conversation still holds exactly the messages before it.
		r.setHint(ctx, r.extended.key, next)
	}
}
