package anthropic

import (
	"cmp"
	"encoding/json"

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

// request holds the fields of Anthropic's request that we act on or must refuse. All others are named as ignored.
type request struct {
	Model    string    `json:"model"`
	System   content   `json:"system"`
	Messages []message `json:"messages"`
	Stream   bool      `json:"stream"`
	Metadata struct {
		UserID string `json:"user_id"`
	} `json:"metadata"`
	Thread       *thread    `json:"thread"`
	Thinking     thinking   `json:"thinking"`
	Tools        []tool     `json:"tools"`
	ToolChoice   toolChoice `json:"tool_choice"`
	OutputConfig struct {
		Effort string  `json:"effort"`
		Format *format `json:"format"`
	} `json:"output_config"`
	// OutputFormat is where the format was while it was in beta.
	OutputFormat  *format  `json:"output_format"`
	StopSequences []string `json:"stop_sequences"`
	MaxTokens     *int     `json:"max_tokens"`
	Temperature   *float64 `json:"temperature"`
	TopP          *float64 `json:"top_p"`
	TopK          *int     `json:"top_k"`

	MCPServers []httpio.Unneeded `json:"mcp_servers"`
	Container  *httpio.Unneeded  `json:"container"`
}

type thinking struct {
	Type         string `json:"type"`
	BudgetTokens int    `json:"budget_tokens"`
	Display      string `json:"display"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type toolChoice struct {
	Type                   string `json:"type"`
	Name                   string `json:"name"`
	DisableParallelToolUse bool   `json:"disable_parallel_tool_use"`
}

type format struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

// parsed is a request, with what only a reply in this format has to know.
type parsed struct {
	httpio.ParsedChat
	hidesThinking bool
}

// parse decodes a body, and refuses what no turn can do.
func parse(body []byte) (result parsed, _ error) {
	given, unread, err := httpio.Decode[request](body)
	switch {
	case err != nil:
		return result, err
	case len(given.MCPServers) > 0 || given.Container != nil:
		return result, invalid("mcp_servers and container ask for hosted tools that Turnpike lacks; offer your own")
	}
	result.Request = chat.Request{Model: given.Model, Scope: chat.Scope{User: given.Metadata.UserID}}
	result.Ignored = httpio.Ignored{Fields: unread, Names: map[turn.Option]string{
		turn.OptionTopP: "top_p", turn.OptionTopK: "top_k", turn.OptionThink: "thinking",
		turn.OptionParallelToolCalls: "tool_choice.disable_parallel_tool_use",
	}}
	result.Streams = given.Stream
	result.hidesThinking = given.Thinking.Type == "disabled" || given.Thinking.Display == "omitted"
	if err := given.Thread.addTo(&result.Request); err != nil {
		return result, err
	}
	result.Request.KeepsTools = result.Request.Previous != "" && given.Tools == nil
	room := make([]chat.Message, 0, 1+2*len(given.Messages)) // An answer becomes two.
	if result.Request.Messages, err = (message{Role: "system", Content: given.System}).appendTo(room); err != nil {
		return result, invalid("system %v", err)
	}
	for index, next := range given.Messages {
		if result.Request.Messages, err = next.appendTo(result.Request.Messages); err != nil {
			return result, invalid("messages[%d] %v", index, err)
		}
	}
	if result.Request.Think, err = given.think(&result.Ignored); err != nil {
		return result, err
	}
	result.ShowsThinking = result.Request.Think != "" && !result.hidesThinking
	result.Request.Options, err = given.options(result.Request.KeepsTools)
	return result, err
}

// think returns the thinking level. A turn has no budget of tokens for it, so a budget picks the nearest level.
func (r request) think(ignored *httpio.Ignored) (level turn.Think, _ error) {
	const lowTokens, mediumTokens = 4096, 16384
	budget := r.Thinking.BudgetTokens
	ignored.Add("thinking.budget_tokens", budget != 0 && (r.Thinking.Type != "enabled" || r.OutputConfig.Effort != ""))
	switch r.Thinking.Type {
	case "":
	case "disabled":
		ignored.Add("output_config.effort", r.OutputConfig.Effort != "")
		return turn.ThinkOff, nil
	case "adaptive", "between_tools":
		level = turn.ThinkAdaptive
	case "enabled":
		level = turn.ThinkHigh
		if budget <= lowTokens {
			level = turn.ThinkLow
		} else if budget <= mediumTokens {
			level = turn.ThinkMedium
		}
	default:
		return "", invalid(`thinking has the type %.40q; use "enabled", "adaptive" or "disabled"`, r.Thinking.Type)
	}
	effort, err := turn.ParseThink(r.OutputConfig.Effort)
	if err != nil {
		return "", invalid("output_config.effort: %v", err)
	}
	if effort != "" {
		ignored.Names[turn.OptionThink] = "output_config.effort"
	}
	return cmp.Or(effort, level), nil
}

func (r request) options(keepsTools bool) (options chat.Options, _ error) {
	options.Stop = r.StopSequences
	options.Sampling = turn.Sampling{Temperature: r.Temperature, TopP: r.TopP, TopK: r.TopK}
	for index, given := range r.Tools {
		if given.Type != "" && given.Type != "custom" {
			return options, invalid(
				"tools[%d] has the type %.40q, which Turnpike lacks; offer only tools with an input_schema",
				index, given.Type)
		}
		options.Tools = append(options.Tools,
			turn.Function{Name: given.Name, Description: given.Description, Parameters: given.InputSchema})
	}
	switch choice := r.ToolChoice; {
	case choice.Name != "" && choice.Type != "tool":
		return options, invalid(`tool_choice has a name, so its type must be "tool"`)
	case choice.Type == "" || choice.Type == "auto" || choice.Type == "none":
		options.ToolChoice.Mode = turn.ChoiceMode(choice.Type)
	case choice.Type == "any":
		options.ToolChoice.Mode = turn.ChoiceRequired
	case choice.Type == "tool" && choice.Name != "":
		options.ToolChoice.Name = choice.Name
	default:
		return options, invalid(
			`tool_choice has the type %.40q; use "auto", "any", "none", or "tool" with a name`, choice.Type)
	}
	if r.ToolChoice.DisableParallelToolUse && (keepsTools || len(r.Tools) > 0) {
		options.Sampling.ParallelToolCalls = new(false)
	}
	if !keepsTools {
		if err := options.CheckChoice("tool_choice"); err != nil {
			return options, err
		}
	}
	err := cmp.Or(options.LimitTokens("max_tokens", r.MaxTokens),
		r.OutputFormat.addTo(&options, "output_format"), r.OutputConfig.Format.addTo(&options, "output_config.format"))
	return options, err
}

func (f *format) addTo(options *chat.Options, field string) error {
	switch {
	case f == nil:
		return nil
	case f.Type != "json_schema":
		return invalid(`%s has the type %.40q; use "json_schema"`, field, f.Type)
	case options.Schema != nil:
		return invalid("the request has both output_format and %s; give one", field)
	}
	return options.SetSchema(field, f.Schema)
}
