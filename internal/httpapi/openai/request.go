package openai

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// request holds the fields of OpenAI's request that we act on or must refuse. All others are named as ignored.
type request struct {
	Model         string    `json:"model"`
	Messages      []message `json:"messages"`
	Stream        bool      `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ReasoningEffort string `json:"reasoning_effort"`
	Caller
	Functions
	ResponseFormat      Format    `json:"response_format"`
	Stop                stopTexts `json:"stop"`
	MaxTokens           *int      `json:"max_tokens"`
	MaxCompletionTokens *int      `json:"max_completion_tokens"`

	Temperature      *float64 `json:"temperature"`
	TopP             *float64 `json:"top_p"`
	TopK             *int     `json:"top_k"`
	Seed             *int64   `json:"seed"`
	FrequencyPenalty *float64 `json:"frequency_penalty"`
	PresencePenalty  *float64 `json:"presence_penalty"`

	N                int              `json:"n"`
	FunctionCall     json.RawMessage  `json:"function_call"`
	Logprobs         bool             `json:"logprobs"`
	Modalities       []string         `json:"modalities"`
	WebSearchOptions *httpio.Unneeded `json:"web_search_options"`
}

var optionNames = map[turn.Option]string{
	turn.OptionThink: "reasoning_effort", turn.OptionTopP: "top_p", turn.OptionTopK: "top_k",
	turn.OptionFrequencyPenalty: "frequency_penalty", turn.OptionPresencePenalty: "presence_penalty",
	turn.OptionParallelToolCalls: "parallel_tool_calls",
}

type stopTexts []string

// UnmarshalJSON implements json.Unmarshaler.
func (s *stopTexts) UnmarshalJSON(data []byte) error {
	return httpio.DecodeList(data, s, "stop", func(text string) string { return text })
}

// parsed is a request, with what only a reply in this format has to know.
type parsed struct {
	httpio.ParsedChat
	includeUsage bool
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
	result.Request = chat.Request{Model: given.Model, Messages: make([]chat.Message, len(given.Messages))}
	result.Ignored = httpio.Ignored{Fields: unread, Names: optionNames}
	result.Streams, result.includeUsage = given.Stream, given.StreamOptions.IncludeUsage
	for index, next := range given.Messages {
		if result.Request.Messages[index], err = next.toChat(&result.Ignored); err != nil {
			return result, invalid("messages[%d] %v", index, err)
		}
	}
	if result.Request.Think, err = ParseEffort("reasoning_effort", given.ReasoningEffort); err != nil {
		return result, err
	}
	given.Caller.AddTo(&result.Request, &result.Ignored)
	result.Request.Options, err = given.options(&result.Ignored)
	return result, err
}

func (r request) checkSupported() error {
	switch {
	case r.N > 1 || r.N < 0:
		return invalid("n must be 1, since a turn has one answer; send one request for each")
	case !slices.Contains([]string{"", "null", `"auto"`, `"none"`}, string(r.FunctionCall)):
		return invalid("function_call cannot force a call; use tools and tool_choice, which replaced it")
	case r.Logprobs:
		return invalid("logprobs are not available from a CLI; leave the field out")
	case slices.ContainsFunc(r.Modalities, func(modality string) bool { return modality != "text" }):
		return invalid(`modalities may hold only "text"`)
	case r.WebSearchOptions != nil:
		return invalid("web_search_options asks for a hosted tool that Turnpike lacks; offer a function of your own")
	default:
		return nil
	}
}

func (r request) options(ignored *httpio.Ignored) (options chat.Options, err error) {
	options.Stop = slices.DeleteFunc(r.Stop, func(text string) bool { return text == "" })
	options.Sampling = turn.Sampling{
		Temperature: r.Temperature, TopP: r.TopP, TopK: r.TopK, Seed: r.Seed,
		FrequencyPenalty: r.FrequencyPenalty, PresencePenalty: r.PresencePenalty,
	}
	ignored.Add("function_call", string(r.FunctionCall) == `"auto"`)
	err = cmp.Or(
		r.ResponseFormat.AddTo(&options, "response_format"),
		options.LimitTokens("max_tokens", r.MaxTokens),
		options.LimitTokens("max_completion_tokens", r.MaxCompletionTokens),
		r.Functions.AddTo(&options, ignored))
	return options, err
}
