package openai

import (
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/turn"
)

// request holds the fields of OpenAI's request that we act on or must refuse. All others are ignored.
type request struct {
	Model         string    `json:"model"`
	Messages      []message `json:"messages"`
	Stream        bool      `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ReasoningEffort  string `json:"reasoning_effort"`
	User             string `json:"user"`
	SafetyIdentifier string `json:"safety_identifier"`
	ServiceTier      string `json:"service_tier"`

	N              int        `json:"n"`
	ToolChoice     toolChoice `json:"tool_choice"`
	FunctionCall   toolChoice `json:"function_call"`
	Logprobs       bool       `json:"logprobs"`
	Modalities     []string   `json:"modalities"`
	ResponseFormat struct {
		Type string `json:"type"`
	} `json:"response_format"`
}

// toolChoice says whether the model is bound to call one of the caller's tools.
type toolChoice struct{ forced bool }

// UnmarshalJSON implements json.Unmarshaler.
func (t *toolChoice) UnmarshalJSON(data []byte) error {
	var choice struct {
		AllowedTools struct{ Mode string } `json:"allowed_tools"`
	}
	if data[0] == '{' {
		err := json.Unmarshal(data, &choice)
		t.forced = choice.AllowedTools.Mode != "auto"
		return err
	}
	var mode string
	err := json.Unmarshal(data, &mode)
	t.forced = mode != "" && mode != "auto" && mode != "none"
	return err
}

// parseRequest decodes a body, and refuses what no turn can do.
func parseRequest(body []byte) (request, error) {
	var parsed request
	if err := turn.RefuseJSON(json.Unmarshal(body, &parsed)); err != nil {
		return request{}, err
	}
	reason := parsed.unsupported()
	if reason != "" {
		return request{}, turn.Refuse(turn.CodeInvalid, "%s", reason)
	}
	return parsed, nil
}

// unsupported returns why the request cannot be honoured, or "" if it can.
func (r request) unsupported() string {
	switch {
	case r.N > 1 || r.N < 0:
		return "n must be 1, since a turn has one answer; send one request for each"
	case r.ToolChoice.forced:
		return `tool_choice cannot force a call, since the models never call the caller's tools; use "auto" or "none"`
	case r.FunctionCall.forced:
		return `function_call cannot force a call, since the models never call the caller's functions; ` +
			`use "auto" or "none"`
	case r.ResponseFormat.Type != "" && r.ResponseFormat.Type != "text":
		return `response_format must be "text", since a CLI cannot be held to a format; ask for JSON in the prompt`
	case r.Logprobs:
		return "logprobs are not available from a CLI; leave the field out"
	case slices.ContainsFunc(r.Modalities, func(modality string) bool { return modality != "text" }):
		return `modalities may hold only "text"`
	default:
		return ""
	}
}

// toChat returns the request in the form that all wire formats share.
func (r request) toChat() (chat.Request, error) {
	messages := make([]chat.Message, len(r.Messages))
	for index, given := range r.Messages {
		var err error
		if messages[index], err = given.toChat(); err != nil {
			return chat.Request{}, turn.Refuse(turn.CodeInvalid, "messages[%d] %v", index, err)
		}
	}
	dialogue, err := chat.NewDialogue(messages)
	if err != nil {
		return chat.Request{}, err
	}
	think, err := r.think()
	if err != nil {
		return chat.Request{}, err
	}
	scope := chat.Scope{User: r.User, SafetyID: r.SafetyIdentifier}
	batch := r.ServiceTier == "flex"
	return chat.Request{Dialogue: dialogue, Scope: scope, Model: r.Model, Think: think, Batch: batch}, nil
}

func (r request) think() (turn.Think, error) {
	if r.ReasoningEffort == "none" {
		return turn.ThinkOff, nil
	}
	level, err := turn.ParseThink(r.ReasoningEffort)
	if err != nil {
		return "", turn.Refuse(turn.CodeInvalid, "reasoning_effort: %v", err)
	}
	return level, nil
}
