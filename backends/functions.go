package backends

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// CallerName is the name under which a CLI sees the MCP server that offers Setup.Functions.
const CallerName = "caller"

// CallResult is the caller's result for a call of the function Name.
type CallResult struct {
	turn.ToolResult
	Name string
}

// NotRun is the result of a call of a CLI's own tool that was still waiting when its run ended at the caller's calls.
const NotRun = "This call was not run, because the turn ended at another call. Make it again if you still need it."

// FindResult returns the result of the call with this id.
func FindResult(results []CallResult, id string) (result turn.ToolResult, found bool) {
	at := slices.IndexFunc(results, func(result CallResult) bool { return result.ID == id })
	if at < 0 {
		return result, false
	}
	return results[at].ToolResult, true
}

// ResultText returns a result's text for a format that has no mark for a failed call.
func ResultText(result turn.ToolResult) string {
	if result.IsError {
		return "Error: " + result.Content
	}
	return result.Content
}

// AskForCall returns a prompt's text behind a request for the call that a forced choice demands. It is for a model that
// cannot be forced.
func AskForCall(choice turn.ToolChoice, text string) string {
	tool := "one or more of the caller's tools"
	if choice.Name != "" {
		tool = "the caller's tool " + choice.Name
	}
	return strings.TrimSpace("Answer by calling " + tool + ", and not in words.\n\n" + text)
}

// NameRule says which names of functions a CLI or an API keeps as they are.
type NameRule struct {
	// Extra holds the characters that are allowed besides ASCII letters, digits and the underscore.
	Extra string
	// MaxLength is at least 16. 0 means 64.
	MaxLength int
}

// Fit returns a name that keeps the rule as it is, and an alias for any other. The alias depends on nothing but the
// name, so that it is the same in every turn.
func (r NameRule) Fit(name string) string {
	const hashLength = 8
	r.MaxLength = cmp.Or(r.MaxLength, 64)
	plain := strings.Map(func(char rune) rune {
		isLetter := char >= 'a' && char <= 'z' || char >= 'A' && char <= 'Z'
		if isLetter || char >= '0' && char <= '9' || strings.ContainsRune(r.Extra, char) {
			return char
		}
		return '_'
	}, name)
	if plain == name && len(name) <= r.MaxLength {
		return name
	}
	return plain[:min(len(plain), r.MaxLength-hashLength-1)] + "_" + turn.Hash(name)[:hashLength]
}

// Ignored returns what a request asks for that a driver with these traits goes without on a model.
func (t Traits) Ignored(model string, request turn.Request) (ignored []turn.Option) {
	if !t.Functions && len(request.Tools) > 0 && request.ToolChoice.Mode != turn.ChoiceNone {
		ignored = append(ignored, turn.OptionTools)
	}
	if t.Ignores == nil {
		return append(ignored, request.Sampling.Options()...)
	}
	return append(ignored, t.Ignores(Setup{Model: model, Think: request.Think, Options: t.OptionsFor(request)})...)
}

// OptionsFor returns the options of a request that a driver with these traits takes.
func (t Traits) OptionsFor(request turn.Request) Options {
	options := Options{Stop: request.Stop, MaxTokens: request.MaxTokens, Sampling: request.Sampling}
	if t.TakesSchema {
		options.Schema = request.Schema
	}
	// Without a way to forbid calls, the model is not shown the functions.
	if !t.Functions || request.ToolChoice.Mode == turn.ChoiceNone && !t.ForcesCalls {
		return options
	}
	for _, function := range request.Tools {
		function.Name = t.FunctionNames.Fit(function.Name)
		if len(function.Parameters) == 0 {
			function.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		options.Functions = append(options.Functions, function)
	}
	if t.ForcesCalls && len(options.Functions) > 0 {
		options.Choice = request.ToolChoice
		options.Choice.Name = t.FunctionNames.Fit(options.Choice.Name)
	}
	return options
}
