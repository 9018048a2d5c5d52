package openai

import (
	"time"

	"github.com/turnpike/turnpike/turn"
)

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
	Role turn.Role `json:"role"`
	// Content is null if the answer is only calls.
	Content   *string    `json:"content"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type delta struct {
	Role      turn.Role  `json:"role,omitempty"`
	Content   string     `json:"content,omitempty"`
	Reasoning string     `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type usage struct {
	Prompt     int64 `json:"prompt_tokens"`
	Completion int64 `json:"completion_tokens"`
	Total      int64 `json:"total_tokens"`
	Details    struct {
		Cached int64 `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func finishReason(ended turn.Turn) *string {
	switch {
	case len(ended.ToolCalls) > 0:
		return new("tool_calls")
	case ended.StopReason == turn.StopLength:
		return new("length")
	default:
		return new("stop")
	}
}

func newCompletion(object string, of turn.Turn) completion {
	return completion{ID: "chatcmpl-" + string(of.ID), Object: object, Created: time.Now().Unix(), Model: of.Model}
}

// InputTokens counts cached tokens in, as both of OpenAI's APIs do.
func InputTokens(counted turn.Usage) int64 {
	return counted.Input + counted.CacheRead + counted.CacheWrite
}

func newUsage(counted turn.Usage) *usage {
	prompt := InputTokens(counted)
	converted := &usage{Prompt: prompt, Completion: counted.Output, Total: prompt + counted.Output}
	converted.Details.Cached = counted.CacheRead
	return converted
}

// wholeCompletion is the reply to a request that is not streamed.
func wholeCompletion(ended turn.Turn) completion {
	whole := newCompletion("chat.completion", ended)
	said := &answer{Role: turn.Assistant, ToolCalls: newToolCalls(ended.ToolCalls)}
	if ended.Text != "" || len(ended.ToolCalls) == 0 {
		said.Content = &ended.Text
	}
	whole.Choices = []choice{{Message: said, FinishReason: finishReason(ended)}}
	whole.Usage = newUsage(ended.Usage)
	return whole
}
