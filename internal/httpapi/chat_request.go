package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/turnpike/turnpike/turn"
)

// chatRequest holds the fields of OpenAI's request that we act on or must refuse. All others are ignored.
type chatRequest struct {
	Model         string        `json:"model"`
	Messages      []chatMessage `json:"messages"`
	Stream        bool          `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ReasoningEffort  string `json:"reasoning_effort"`
	User             string `json:"user"`
	SafetyIdentifier string `json:"safety_identifier"`

	N              int        `json:"n"`
	ToolChoice     toolChoice `json:"tool_choice"`
	FunctionCall   toolChoice `json:"function_call"`
	Logprobs       bool       `json:"logprobs"`
	Modalities     []string   `json:"modalities"`
	ResponseFormat struct {
		Type string `json:"type"`
	} `json:"response_format"`
}

type chatMessage struct {
	Role      string  `json:"role"`
	Content   content `json:"content"`
	ToolCalls []struct {
		Function struct {
			Name      string `json:"name"`
			Arguments string `json:"arguments"`
		} `json:"function"`
	} `json:"tool_calls"`
}

// content is a message's parts. A plain string is one text part.
type content []contentPart

type contentPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *content) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '[', 'n':
		return json.Unmarshal(data, (*[]contentPart)(c))
	case '"':
		*c = content{{Type: "text"}}
		if bytes.IndexByte(data, '\\') < 0 {
			(*c)[0].Text = string(data[1 : len(data)-1])
			return nil
		}
		return json.Unmarshal(data, &(*c)[0].Text)
	default:
		return errors.New("a message's content must be a string or an array of parts")
	}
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

func parseChatRequest(body []byte) (request chatRequest, err error) {
	if err := turn.RefuseJSON(json.Unmarshal(body, &request)); err != nil {
		return request, err
	}
	refuse := func(message string) (chatRequest, error) {
		return request, turn.Refuse(turn.CodeInvalid, "%s", message)
	}
	switch {
	case request.N > 1 || request.N < 0:
		return refuse("n must be 1, since a turn has one answer; send one request for each")
	case request.ToolChoice.forced:
		return refuse(`tool_choice cannot force a call, since the models never call the caller's tools; use "auto" or "none"`)
	case request.FunctionCall.forced:
		return refuse(`function_call cannot force a call, since the models never call the caller's functions; use "auto" or "none"`)
	case request.ResponseFormat.Type != "" && request.ResponseFormat.Type != "text":
		return refuse(`response_format must be "text", since a CLI cannot be held to a format; ask for JSON in the prompt`)
	case request.Logprobs:
		return refuse("logprobs are not available from a CLI; leave the field out")
	case slices.ContainsFunc(request.Modalities, func(modality string) bool { return modality != "text" }):
		return refuse(`modalities may hold only "text"`)
	}
	return request, nil
}

func (r chatRequest) think() (turn.Think, error) {
	if r.ReasoningEffort == "none" {
		return turn.ThinkOff, nil
	}
	level, err := turn.ParseThink(r.ReasoningEffort)
	if err != nil {
		return "", turn.Refuse(turn.CodeInvalid, "reasoning_effort: %v", err)
	}
	return level, nil
}
