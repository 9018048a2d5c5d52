package hosted

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// functionNames is the rule that all the formats share.
var functionNames = backends.NameRule{Extra: "-", MaxLength: 64}

// Message is one message of a request: an earlier one, or the prompt.
type Message struct {
	Role turn.Role
	// Results answers the calls of the message before, and comes ahead of all else.
	Results []backends.CallResult
	Text    string
	Images  []turn.Image
	PDFs    []turn.File
	Calls   []turn.ToolCall
}

// HasMedia reports whether the message holds more than a string can.
func (m Message) HasMedia() bool { return len(m.Images)+len(m.PDFs) > 0 }

// OnlyResults reports whether the message has nothing after its results.
func (m Message) OnlyResults() bool { return len(m.Results) > 0 && m.Text == "" && !m.HasMedia() }

// IDRule matches the ids of calls that an API takes. It must match any nine letters and digits.
type IDRule = *regexp.Regexp

// PlainIDs is the rule of both OpenAI and Anthropic.
var PlainIDs = regexp.MustCompile(`^[A-Za-z0-9_-]{1,40}$`)

// messagesOf joins a prompt to its history. Earlier calls may come from any provider, so an id that breaks the rule, or
// that an earlier call has, is replaced in the call and in its result. The same history always gives the same ids,
// which keeps the vendor's cache valid.
func messagesOf(prompt backends.Prompt, rule IDRule) []Message {
	messages := make([]Message, 0, len(prompt.History)+1)
	for _, earlier := range prompt.History {
		message := Message{
			Role: earlier.Role, Text: earlier.Content, PDFs: earlier.Files, Calls: slices.Clone(earlier.ToolCalls),
		}
		for _, result := range earlier.ToolResults {
			message.Results = append(message.Results, backends.CallResult{ToolResult: result})
		}
		messages = append(messages, message)
	}
	messages = append(messages, Message{
		Role: turn.User, Results: slices.Clone(prompt.Results), Text: prompt.Text, Images: prompt.Images,
		PDFs: prompt.Files,
	})

	// rank numbers the ids that are in use from 1.
	rank, sentAs := map[string]int{}, map[string]turn.ToolCall{}
	for _, message := range messages {
		for i, result := range message.Results {
			if call, known := sentAs[result.ID]; known {
				message.Results[i].ID, message.Results[i].Name = call.ID, call.Name
			}
		}
		// Some servers match results to calls by their order alone.
		slices.SortStableFunc(message.Results, func(a, b backends.CallResult) int { return rank[a.ID] - rank[b.ID] })
		for i, call := range message.Calls {
			const shortestID = 9
			id := call.ID
			for try := len(rank); rank[id] > 0 || !rule.MatchString(id); try++ {
				id = turn.Hash(call.ID + "\n" + strconv.Itoa(try))[:shortestID]
			}
			rank[id] = len(rank) + 1
			message.Calls[i].ID, message.Calls[i].Name = id, functionNames.Fit(call.Name)
			sentAs[call.ID] = message.Calls[i]
		}
	}
	return messages
}

// Parameters returns a function's schema with the two keywords that the APIs insist on, though JSON Schema does not.
func Parameters(function turn.Function) json.RawMessage {
	if gjson.GetBytes(function.Parameters, "type").Exists() &&
		gjson.GetBytes(function.Parameters, "properties").Exists() {
		return function.Parameters
	}
	keywords := map[string]json.RawMessage{"type": []byte(`"object"`), "properties": []byte(`{}`)}
	gjson.ParseBytes(function.Parameters).ForEach(func(keyword, value gjson.Result) bool {
		if keyword.Str != "" {
			keywords[keyword.Str] = []byte(value.Raw)
		}
		return true
	})
	schema, _ := json.Marshal(keywords) // Each value was JSON already.
	return schema
}
