package chat

import (
	"context"
	"encoding/json"
	"slices"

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

	// schemaField is where the request has its Schema.
	schemaField string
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

// SetSchema sets the Schema, and refuses one that is missing.
func (o *Options) SetSchema(field string, given json.RawMessage) error {
	if len(given) == 0 || string(given) == "null" {
		return turn.Refuse(turn.CodeInvalid, "%s has the type json_schema, but no schema", field)
	}
	o.Schema, o.schemaField = given, field
	return nil
}

// checkSchema refuses a broken schema by the name of its field. One that is too large is left to be refused for that.
func (r *run) checkSchema(ctx context.Context) error {
	options := r.request.Options
	if options.schemaField == "" || len(options.Schema) > r.service.Limits.SchemaBytes {
		return nil
	}
	return r.service.Dispatcher.CheckSchemas(
		ctx, r.request.Account, nil, options.Schema, "the schema in "+options.schemaField)
}
