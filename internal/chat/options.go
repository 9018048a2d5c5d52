package chat

import (
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/internal/schema"
	"github.com/turnpike/turnpike/turn"
)

// Options holds the parts of a request that go to its turn as they are. See turn.Request.
//
// The dispatcher checks them all. The checks here are for those that each API has its own name for, and take that name.
type Options struct {
	Tools      []turn.Function `json:"tools,omitempty"`
	ToolChoice turn.ToolChoice `json:"toolChoice,omitzero"`
	Schema     json.RawMessage `json:"schema,omitempty"`
	Stop       []string        `json:"stop,omitempty"`
	MaxTokens  int             `json:"maxTokens,omitempty"`
	Sampling   turn.Sampling   `json:"sampling,omitzero"`
}

// LimitTokens lowers MaxTokens to limit, unless that is nil.
func (o *Options) LimitTokens(field string, limit *int) error {
	switch {
	case limit == nil:
	case *limit < 1:
		return turn.Refuse(turn.CodeInvalid, "%s is %d; give at least 1, or leave it out", field, *limit)
	case o.MaxTokens == 0 || *limit < o.MaxTokens:
		o.MaxTokens = *limit
	}
	return nil
}

// CheckChoice refuses a ToolChoice that the tools cannot meet.
func (o *Options) CheckChoice(field string) error {
	choice := o.ToolChoice
	isNamed := func(tool turn.Function) bool { return tool.Name == choice.Name }
	switch {
	case !slices.Contains([]turn.ChoiceMode{"", turn.ChoiceAuto, turn.ChoiceNone, turn.ChoiceRequired}, choice.Mode):
		return turn.Refuse(turn.CodeInvalid, `%s is %.40q; use "auto", "none" or "required"`, field, choice.Mode)
	case choice.Name != "" && !slices.ContainsFunc(o.Tools, isNamed):
		return turn.Refuse(turn.CodeInvalid, "%s names %.80q, which is not among the tools", field, choice.Name)
	case choice.Forced() && len(o.Tools) == 0:
		return turn.Refuse(turn.CodeInvalid, "%s forces a call, but the request has no tools", field)
	case len(o.Tools) == 0:
		o.ToolChoice = turn.ToolChoice{}
	}
	return nil
}

// CheckSchema refuses the schema of an answer if it is missing or broken.
func CheckSchema(field string, given json.RawMessage) error {
	if len(given) == 0 || string(given) == "null" {
		return turn.Refuse(turn.CodeInvalid, "%s has the type json_schema, but no schema", field)
	}
	// A larger one is left to the dispatcher, which first holds it to the limit on its size.
	if len(given) > turn.DefaultLimits().SchemaBytes {
		return nil
	}
	if err := schema.Check(given); err != nil {
		return turn.Refuse(turn.CodeInvalid, "the schema in %s is broken: %v", field, err)
	}
	return nil
}
