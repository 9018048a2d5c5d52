package responses

import (
	"encoding/json"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/turn"
)

// settings is what a response repeats of its request.
type settings struct {
	Instructions      *string       `json:"instructions"`
	Tools             []openai.Tool `json:"tools"`
	ToolChoice        toolChoice    `json:"tool_choice"`
	ParallelToolCalls bool          `json:"parallel_tool_calls"`
	Text              textSettings  `json:"text"`
	Reasoning         struct {
		Effort *turn.Think `json:"effort"`
	} `json:"reasoning"`
	MaxOutputTokens *int     `json:"max_output_tokens"`
	Temperature     *float64 `json:"temperature"`
	TopP            *float64 `json:"top_p"`
}

type toolChoice turn.ToolChoice

// MarshalJSON implements json.Marshaler.
func (c toolChoice) MarshalJSON() ([]byte, error) {
	switch {
	case c.Name != "":
		return json.Marshal(struct {
			Type string `json:"type"`
			Name string `json:"name"`
		}{"function", c.Name})
	case c.Mode == "":
		return json.Marshal(turn.ChoiceAuto)
	default:
		return json.Marshal(c.Mode)
	}
}

func newSettings(asked turn.Request, stored chat.Stored) settings {
	instructions, _ := chat.SplitSystem(asked, stored)
	parallel := asked.Sampling.ParallelToolCalls
	made := settings{
		Instructions: nilIfZero(instructions), Tools: []openai.Tool{}, ToolChoice: toolChoice(asked.ToolChoice),
		ParallelToolCalls: parallel == nil || *parallel, MaxOutputTokens: nilIfZero(asked.MaxTokens),
		Temperature: asked.Sampling.Temperature, TopP: asked.Sampling.TopP,
	}
	if made.Reasoning.Effort = nilIfZero(asked.Think); asked.Think == turn.ThinkOff {
		*made.Reasoning.Effort = "none"
	}
	for _, tool := range asked.Tools {
		function := openai.Function{Name: tool.Name, Description: tool.Description, Parameters: tool.Parameters}
		made.Tools = append(made.Tools, openai.Tool{Type: "function", Function: function})
	}
	switch format := &made.Text.Format; {
	case len(asked.Schema) == 0:
		format.Type = "text"
	case string(asked.Schema) == chat.AnyObject && stored.Format == "":
		format.Type = "json_object"
	default:
		format.Type, format.Name, format.Schema = "json_schema", stored.Format, asked.Schema
	}
	return made
}

func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// describer makes the response objects of one exchange.
type describer struct {
	stored chat.Stored
	stores bool
	// settingsOf may read the turn's request from the store.
	settingsOf func(turn.ID) (settings, error)
}

func (a API) describerOfTurn(x *httpio.Exchange, found turn.Turn) describer {
	stored := *chat.RecordOf(found).Stored
	return describer{stored: stored, stores: true, settingsOf: a.settingsReader(x, stored)}
}

// describerOfRequest keeps the request's settings only if they are small. A waiting request has given back its room in
// the budget, so large ones are read again when they are needed.
func (a API) describerOfRequest(x *httpio.Exchange, given parsed) describer {
	made := describer{stored: given.stored, stores: given.Request.Store != nil}
	options := given.Request.Options
	size := len(given.Request.Instructions) + len(options.Schema)
	for _, tool := range options.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	if size > budget.FreeBytes {
		made.settingsOf = a.settingsReader(x, given.stored)
		return made
	}
	kept := newSettings(turn.Request{
		System: given.Request.Instructions, Think: given.Request.Think, Tools: options.Tools,
		ToolChoice: options.ToolChoice, Schema: options.Schema, MaxTokens: options.MaxTokens,
		Sampling: options.Sampling,
	}, given.stored)
	made.settingsOf = func(turn.ID) (settings, error) { return kept, nil }
	return made
}

func (a API) settingsReader(x *httpio.Exchange, stored chat.Stored) func(turn.ID) (settings, error) {
	return func(id turn.ID) (settings, error) {
		// The request's images and files are dropped at once, so their room is not held until the response ends.
		reading := budget.Hold{Budget: budget.Reads, Account: x.Account}
		defer reading.Release()
		asked, err := a.Chat.Dispatcher.Request(budget.WithReply(x.Request.Context(), reading.Cover), x.Account, id)
		return newSettings(asked, stored), err
	}
}
