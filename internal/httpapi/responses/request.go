package responses

import (
	"cmp"
	"slices"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/turn"
)

// request holds the fields of OpenAI's request that we act on or must refuse. All others are named as ignored.
type request struct {
	Model              string            `json:"model"`
	Input              input             `json:"input"`
	Instructions       string            `json:"instructions"`
	PreviousResponseID string            `json:"previous_response_id"`
	Stream             bool              `json:"stream"`
	Store              *bool             `json:"store"`
	Background         bool              `json:"background"`
	Metadata           map[string]string `json:"metadata"`
	openai.Caller
	openai.Functions
	Text      textSettings `json:"text"`
	Reasoning struct {
		Effort  string `json:"effort"`
		Summary string `json:"summary"`
	} `json:"reasoning"`
	MaxOutputTokens *int     `json:"max_output_tokens"`
	Temperature     *float64 `json:"temperature"`
	TopP            *float64 `json:"top_p"`
	Truncation      string   `json:"truncation"`

	Conversation *httpio.Unneeded `json:"conversation"`
	Prompt       *httpio.Unneeded `json:"prompt"`
}

type textSettings struct {
	Format openai.Format `json:"format"`
}

var optionNames = map[turn.Option]string{
	turn.OptionThink: "reasoning.effort", turn.OptionTopP: "top_p", turn.OptionParallelToolCalls: "parallel_tool_calls",
}

// parsed is a request, with what only a reply in this format has to know.
type parsed struct {
	httpio.ParsedChat
	// stored is the request's Store, or what that would have been.
	stored chat.Stored
}

// parse decodes a body, and refuses what no turn can do.
func parse(body []byte) (result parsed, _ error) {
	given, unread, err := httpio.Decode[request](body)
	if err != nil {
		return result, err
	}
	if err := given.checkSupported(); err != nil {
		return result, err
	}
	result.Request = chat.Request{Model: given.Model, Instructions: given.Instructions}
	result.Ignored = httpio.Ignored{Fields: unread, Names: optionNames}
	result.Streams, result.ShowsThinking = given.Stream, cmp.Or(given.Reasoning.Effort, given.Reasoning.Summary) != ""
	if given.PreviousResponseID != "" {
		result.Request.Previous = cmp.Or(turnOf(given.PreviousResponseID), responsePrefix)
	}
	result.stored = chat.Stored{
		Previous: result.Request.Previous, Background: given.Background, InstructionBytes: len(given.Instructions),
		Labels: given.Metadata, Format: given.Text.Format.Name,
	}
	if given.stores() {
		result.Request.Store = new(result.stored)
	}
	// Such a response cannot be looked up, but its turn is stored like any other.
	result.Ignored.Add("store", !given.stores())
	result.Ignored.Add("truncation", !slices.Contains([]string{"", "disabled"}, given.Truncation))
	result.Ignored.Add("reasoning.summary", !slices.Contains([]string{"", "auto"}, given.Reasoning.Summary))
	given.Caller.AddTo(&result.Request, &result.Ignored)

	result.Request.Messages = make([]chat.Message, len(given.Input))
	for index, next := range given.Input {
		if result.Request.Messages[index], err = next.toChat(&result.Ignored); err != nil {
			return result, invalid("input[%d] %v", index, err)
		}
	}
	if result.Request.Think, err = openai.ParseEffort("reasoning.effort", given.Reasoning.Effort); err != nil {
		return result, err
	}
	options := &result.Request.Options
	options.Sampling = turn.Sampling{Temperature: given.Temperature, TopP: given.TopP}
	err = cmp.Or(
		given.Text.Format.AddTo(options, "text.format"),
		options.LimitTokens("max_output_tokens", given.MaxOutputTokens),
		given.Functions.AddTo(options, &result.Ignored))
	return result, err
}

func (r request) stores() bool { return r.Store == nil || *r.Store }

func (r request) checkSupported() error {
	switch {
	case r.Conversation != nil:
		return invalid("conversation needs the Conversations API, which Turnpike lacks; use previous_response_id")
	case r.Prompt != nil:
		return invalid("prompt names a stored prompt, and Turnpike has none; send instructions")
	case r.Background && !r.stores():
		return invalid(`background cannot go with "store": false, since no one could read the answer`)
	case len(r.Input) == 0:
		return invalid("input is empty; give a string, or items that end with a user message or a call's output")
	default:
		return nil
	}
}

// checkEchoed bounds what is kept only to be given back, which a request holds while it waits even if it is not stored.
func checkEchoed(stored chat.Stored, limit int) error {
	size := len(stored.Format)
	for key, value := range stored.Labels {
		size += len(key) + len(value)
	}
	if size > limit {
		return turn.Refuse(turn.CodeTooLarge,
			"metadata and text.format.name have %d bytes, and the limit is %d (TURNPIKE_MAX_METADATA_BYTES)",
			size, limit)
	}
	return nil
}
