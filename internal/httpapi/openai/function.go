package openai

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// The types in this file serve both of OpenAI's APIs. Chat Completions nests in an object what Responses puts beside
// the type, and these take either.

// Function describes one of the caller's functions.
type Function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"`
}

// Tool is an item of a request's tools.
type Tool struct {
	Type string `json:"type"`
	Function
	Nested *Function `json:"function,omitempty"`
}

func (t Tool) function() Function { return *cmp.Or(t.Nested, &t.Function) }

// ToolChoice is a mode, one tool, or a mode with the tools that are allowed.
type ToolChoice struct {
	Tool
	allowedTools
	Allowed *allowedTools `json:"allowed_tools"`
}

type allowedTools struct {
	Mode  turn.ChoiceMode `json:"mode"`
	Tools []Tool          `json:"tools"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *ToolChoice) UnmarshalJSON(data []byte) error {
	type object ToolChoice
	if data[0] == '{' {
		return json.Unmarshal(data, (*object)(t))
	}
	if json.Unmarshal(data, &t.Mode) != nil {
		return invalid("tool_choice must be a string or an object")
	}
	return nil
}

// Functions holds the fields of a request that offer functions.
type Functions struct {
	Tools             []Tool     `json:"tools"`
	ToolChoice        ToolChoice `json:"tool_choice"`
	ParallelToolCalls *bool      `json:"parallel_tool_calls"`
}

// AddTo sets the options that the fields stand for.
func (f Functions) AddTo(options *chat.Options, ignored *httpio.Ignored) error {
	for index, tool := range f.Tools {
		if tool.Type != "function" {
			return invalid(
				`tools[%d] has the type %.40q, which Turnpike lacks; offer only tools of the type "function"`,
				index, tool.Type)
		}
		given := tool.function()
		// A model's arguments reach the caller as they are, whether or not they fit the schema.
		ignored.Add("tools.strict", given.Strict && tool.Nested == nil)
		ignored.Add("tools.function.strict", given.Strict && tool.Nested != nil)
		options.Tools = append(options.Tools,
			turn.Function{Name: given.Name, Description: given.Description, Parameters: given.Parameters})
	}
	if err := f.ToolChoice.addTo(options); err != nil {
		return err
	}
	if len(options.Tools) > 0 {
		options.Sampling.ParallelToolCalls = f.ParallelToolCalls
	}
	return options.CheckChoice("tool_choice")
}

func (t ToolChoice) addTo(options *chat.Options) error {
	switch t.Type {
	case "":
		if t.function().Name != "" || t.Allowed != nil || t.Tools != nil {
			return invalid(`tool_choice has no type; give "function" or "allowed_tools"`)
		}
		options.ToolChoice.Mode = t.Mode
	case "function":
		if options.ToolChoice.Name = t.function().Name; options.ToolChoice.Name == "" {
			return invalid("tool_choice names no function")
		}
	case "allowed_tools":
		allowed := *cmp.Or(t.Allowed, &t.allowedTools)
		offered, kept := map[string]bool{}, map[string]bool{}
		for _, tool := range options.Tools {
			offered[tool.Name] = true
		}
		for _, tool := range allowed.Tools {
			name := tool.function().Name
			if kept[name] = true; !offered[name] {
				return invalid("tool_choice allows %.80q, which is not among the tools", cmp.Or(name, tool.Type))
			}
		}
		options.ToolChoice.Mode = allowed.Mode
		options.Tools = slices.DeleteFunc(options.Tools, func(tool turn.Function) bool { return !kept[tool.Name] })
	default:
		return invalid(
			`tool_choice has the type %.40q, which Turnpike lacks; use "function" or "allowed_tools"`, t.Type)
	}
	return nil
}

// NamedSchema is the schema of a Format.
type NamedSchema struct {
	Name   string          `json:"name,omitempty"`
	Schema json.RawMessage `json:"schema,omitempty"`
	// Strict makes no difference, since every answer is checked against its schema.
	Strict httpio.Unneeded `json:"strict,omitzero"`
}

// Format is the form that an answer must have.
type Format struct {
	Type string `json:"type"`
	NamedSchema
	Nested *NamedSchema `json:"json_schema,omitempty"`
}

// AddTo sets the schema that the format stands for. field is where the request has the format.
func (f Format) AddTo(options *chat.Options, field string) error {
	given := cmp.Or(f.Nested, &f.NamedSchema).Schema
	switch hasSchema := len(given) > 0 && string(given) != "null"; {
	case f.Type == "json_schema", f.Type == "json_object" && hasSchema: // Some local servers take the latter.
		return options.SetSchema(field, given)
	case f.Type == "json_object":
		options.Schema = json.RawMessage(chat.AnyObject)
		return nil
	case f.Type != "" && f.Type != "text":
		return invalid(`%s has the type %.40q; use "text", "json_object" or "json_schema"`, field, f.Type)
	case hasSchema:
		return invalid(`%s has a schema, so its type must be "json_schema"`, field)
	default:
		return nil
	}
}

// ParseEffort returns the thinking level that a request asks for in field.
func ParseEffort(field, effort string) (turn.Think, error) {
	if effort == "none" {
		return turn.ThinkOff, nil
	}
	level, err := turn.ParseThink(effort)
	if err != nil {
		return "", invalid("%s: %v", field, err)
	}
	return level, nil
}

// Caller holds the fields of a request that say whose it is, and how urgent.
type Caller struct {
	User             string `json:"user"`
	SafetyIdentifier string `json:"safety_identifier"`
	ServiceTier      string `json:"service_tier"`
}

// AddTo sets what the fields stand for.
func (c Caller) AddTo(request *chat.Request, ignored *httpio.Ignored) {
	request.Scope = chat.Scope{User: c.User, SafetyID: c.SafetyIdentifier}
	request.Batch = c.ServiceTier == "flex"
	ignored.Add("service_tier", !slices.Contains([]string{"", "auto", "default", "flex"}, c.ServiceTier))
}

func invalid(format string, args ...any) error { return turn.Refuse(turn.CodeInvalid, format, args...) }
