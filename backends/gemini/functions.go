package gemini

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/internal/schema"
	"github.com/turnpike/turnpike/turn"
)

// The caller's functions are the tools of an MCP server, and the policy file has Gemini ask before it calls one. A run
// ends at that question, for which Gemini waits without limit; an open MCP call would time out and let the model go on.
// The next run either allows the calls and serves their results, or writes the results into the session's file.

const functionPrefix = "mcp_" + backends.CallerName + "_"

// functionNames leaves room for the prefix in the 63 characters that Gemini keeps of a name.
var functionNames = backends.NameRule{Extra: "-.", MaxLength: 63 - len(functionPrefix)}

var (
	// errAtCalls ends the wait for a prompt's response when Gemini asks about a call that has no result yet.
	errAtCalls = errors.New("the model has called a function")
	// errResultRefused ends it when Gemini has failed a call that has a result.
	errResultRefused = errors.New("a function's result did not reach the model")
)

// offered returns the functions that the model is shown.
func offered(setup backends.Setup) []turn.Function {
	if setup.Choice.Mode == turn.ChoiceNone {
		return nil
	}
	return setup.Functions
}

// functionOf returns the function that a tool's name stands for.
func functionOf(setup backends.Setup, tool string) (function turn.Function, found bool) {
	at := slices.IndexFunc(offered(setup), func(f turn.Function) bool { return functionPrefix+f.Name == tool })
	if at < 0 {
		return function, false
	}
	return setup.Functions[at], true
}

// pause is a prompt that waits at a call of a function.
type pause struct {
	question acp.Question
	// batch is the model's message, and rest holds its calls from the one that Gemini has asked about.
	batch batch
	rest  []recordedCall
}

// calls returns the caller's share of the calls that have yet to run.
func (p *pause) calls(setup backends.Setup) (calls []turn.ToolCall) {
	for _, call := range p.rest {
		if function, found := functionOf(setup, call.Name); found {
			calls = append(calls,
				turn.ToolCall{ID: p.batch.idOf(call), Name: function.Name, Arguments: argumentsOf(call, function)})
		}
	}
	return calls
}

// orderingKey is a parameter that Gemini adds to every tool.
const orderingKey = "wait_for_previous"

// argumentsOf returns a call's arguments without orderingKey, unless that is one of the function's own.
func argumentsOf(call recordedCall, function turn.Function) json.RawMessage {
	if gjson.GetBytes(function.Parameters, "properties."+orderingKey).Exists() {
		return call.Args
	}
	var members []string
	gjson.ParseBytes(call.Args).ForEach(func(key, value gjson.Result) bool {
		if key.Str != orderingKey {
			members = append(members, key.Raw+":"+value.Raw)
		}
		return true
	})
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

// resultsInPlace returns the result for each waiting call, by Gemini's id, if the open prompt can take them as they
// are. It cannot carry a message, Gemini would reword an error, and the CLI's own calls belong to the last turn.
func (p *pause) resultsInPlace(setup backends.Setup, prompt backends.Prompt) (results map[string]string, ok bool) {
	if prompt.Text != "" || len(prompt.Images)+len(prompt.Files) > 0 || areLong(prompt.Results) {
		return nil, false
	}
	results = map[string]string{}
	validator := schema.NewValidator()
	for i, call := range p.rest {
		function, isFunction := functionOf(setup, call.Name)
		result, answered := backends.FindResult(prompt.Results, p.batch.idOf(call))
		// Gemini checks a call against its schema only when its turn comes, and would then ignore the result.
		if !isFunction || !answered || result.IsError || i > 0 && !fits(validator, call, function) {
			return nil, false
		}
		results[call.ID] = result.Content
	}
	return results, len(results) == len(prompt.Results)
}

func fits(validator schema.Validator, call recordedCall, function turn.Function) bool {
	return validator.Validate(function.Parameters, string(argumentsOf(call, function))) == nil
}

// answerInPlace lets the paused prompt go on, and serves each result when Gemini calls for it.
func (s *session) answerInPlace(ctx context.Context, answer *answer, results map[string]string) (acp.Ending, error) {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	// Gemini makes one call at a time, and asks before each.
	due := make(chan string, len(results))
	go func() {
		for {
			select {
			case call := <-s.caller.Calls():
				select {
				case content := <-due:
					call.Answer(turn.ToolResult{Content: content})
				case <-serving.Done():
				}
			case <-serving.Done():
				return
			}
		}
	}()
	answer.results = results
	answer.serve = func(question acp.Question, result string) {
		due <- result
		s.client.Allow(ctx, question)
	}
	paused := s.paused
	s.paused = nil
	answer.serve(paused.question, results[paused.rest[0].ID])
	return s.client.Follow(ctx, answer.Answer)
}

// interceptFunction takes what Gemini says about a call of a function. Only a call that breaks its schema, and so never
// comes to the caller, is reported as a tool.
func (a *answer) interceptFunction(event acp.Event) (taken bool, err error) {
	id := event.Call.ID
	result, answered := a.results[id]
	switch {
	case event.Question != nil && answered:
		a.serve(*event.Question, result)
	case event.Question != nil:
		batch := a.recorded.batch
		a.paused = &pause{question: *event.Question, batch: batch}
		if at := batch.index(id); at >= 0 {
			a.paused.rest = batch.ToolCalls[at:]
		}
		return true, errAtCalls
	case event.Call.Status == acp.StatusFailed && answered:
		return true, errResultRefused
	case event.Call.Status == acp.StatusFailed:
		return false, nil
	case event.Call.Status == acp.StatusRunning && !answered:
		return true, backends.Killed(turn.ClassUnavailable,
			"gemini calls functions without asking; remove the rule of the system's policies that allows them")
	}
	return true, nil
}
