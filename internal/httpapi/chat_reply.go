package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// chatReply is one of the two ways to answer a chat request. It may relay a second turn if it sent nothing of the first.
type chatReply interface {
	// relay follows a turn to its end, and returns it with the text that the caller gets for it.
	relay(ctx context.Context, started turn.Turn, watcher *watch.Watcher) (ended turn.Turn, text string, err error)
	// finish ends the response of a turn that succeeded.
	finish(ended turn.Turn) error
	// abort ends the response with err, or returns err if that can still be the response.
	abort(err error) error
}

// completion is both a whole answer and a chunk of a streamed one.
type completion struct {
	ID      string   `json:"id"`
	Object  string   `json:"object"`
	Created int64    `json:"created"`
	Model   string   `json:"model"`
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage,omitempty"`
}

type choice struct {
	Index        int     `json:"index"`
	Message      *answer `json:"message,omitempty"`
	Delta        *delta  `json:"delta,omitempty"`
	FinishReason *string `json:"finish_reason"`
}

type answer struct {
	Role    turn.Role `json:"role"`
	Content string    `json:"content"`
}

type delta struct {
	Role      turn.Role `json:"role,omitempty"`
	Content   string    `json:"content,omitempty"`
	Reasoning string    `json:"reasoning_content,omitempty"`
}

type usage struct {
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Total      int64 `json:"total_tokens"`
	Details    struct {
		Cached int64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

const finishStop = "stop"

func newCompletion(object string, of turn.Turn) completion {
	return completion{ID: "chatcmpl-" + string(of.ID), Object: object, Created: time.Now().Unix(), Model: of.Model}
}

// newUsage counts cached tokens into the prompt, as OpenAI does.
func newUsage(counted turn.Usage) *usage {
	prompt := counted.Input + counted.CacheRead + counted.CacheWrite
	converted := &usage{Prompt: prompt, Completion: counted.Output, Total: prompt + counted.Output}
	converted.Details.Cached = counted.CacheRead
	return converted
}

// wholeReply sends nothing until the turn has ended.
type wholeReply struct{ response }

func (wholeReply) relay(ctx context.Context, _ turn.Turn, watcher *watch.Watcher) (turn.Turn, string, error) {
	ended, err := watcher.Wait(ctx)
	return ended, ended.Text, err
}

func (w wholeReply) finish(ended turn.Turn) error {
	whole := newCompletion("chat.completion", ended)
	whole.Choices = []choice{{Message: &answer{Role: turn.Assistant, Content: ended.Text}, FinishReason: new(finishStop)}}
	whole.Usage = newUsage(ended.Usage)
	return w.reply(http.StatusOK, whole, nil)
}

func (wholeReply) abort(err error) error { return err }
