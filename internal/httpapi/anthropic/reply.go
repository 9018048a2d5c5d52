package anthropic

import (
	"encoding/json"

	"github.com/turnpike/turnpike/turn"
)

// idPrefix and a turn's id make a message's.
const idPrefix = "msg_"

// signature fills a field without which SDKs drop a thinking block. Nothing checks it, since thinking that is sent
// back reaches no model.
const signature = "turnpike"

// answer is the assistant's message.
type answer struct {
	ID      string        `json:"id"`
	Type    string        `json:"type"`
	Role    turn.Role     `json:"role"`
	Model   string        `json:"model"`
	Content []answerBlock `json:"content"`
	ending
	Usage usage `json:"usage"`
}

// ending is why an answer stopped. Both fields are null until it has.
type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

// answerBlock is a block of an answer, or a delta of one.
type answerBlock struct {
	Type        string          `json:"type"`
	Text        *string         `json:"text,omitempty"`
	Thinking    *string         `json:"thinking,omitempty"`
	Signature   *string         `json:"signature,omitempty"`
	ID          string          `json:"id,omitempty"`
	Name        string          `json:"name,omitempty"`
	Input       json.RawMessage `json:"input,omitempty"`
	PartialJSON string          `json:"partial_json,omitempty"`
}

type usage struct {
	Input      int64 `json:"input_tokens"`
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

func newAnswer(of turn.Turn) answer {
	return answer{
		ID: idPrefix + string(of.ID), Type: "message", Role: turn.Assistant, Model: of.Model, Content: []answerBlock{},
	}
}

func newEnding(ended turn.Turn) ending {
	switch {
	case len(ended.ToolCalls) > 0:
		return ending{StopReason: new("tool_use")}
	case ended.StopReason == turn.StopSequence:
		return ending{StopReason: new("stop_sequence"), StopSequence: &ended.StopText}
	case ended.StopReason == turn.StopLength:
		return ending{StopReason: new("max_tokens")}
	default:
		return ending{StopReason: new("end_turn")}
	}
}

// wholeAnswer is the reply to a request that is not streamed.
func wholeAnswer(ended turn.Turn, thought string) answer {
	whole := newAnswer(ended)
	if thought != "" {
		whole.Content = append(whole.Content,
			answerBlock{Type: "thinking", Thinking: &thought, Signature: new(signature)})
	}
	if ended.Text != "" {
		whole.Content = append(whole.Content, answerBlock{Type: "text", Text: &ended.Text})
	}
	for _, call := range ended.ToolCalls {
		whole.Content = append(whole.Content,
			answerBlock{Type: "tool_use", ID: call.ID, Name: call.Name, Input: call.Arguments})
	}
	whole.ending, whole.Usage = newEnding(ended), usage(ended.Usage)
	return whole
}
