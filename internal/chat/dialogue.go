package chat

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// Dialogue is a request's messages since the last reset, sorted by what becomes of them. Each answer is one message,
// and the results of its calls are together in the next, which holds nothing else.
type Dialogue struct {
	system string
	// past ends with the assistant's last message. fresh holds the user's messages after it, and is never empty.
	past, fresh []Message
	// told is how many of the fresh messages the conversation already has, from turns that gave no answer.
	told int
}

// NewDialogue sorts a request's messages. It refuses them unless the user has the last word, and the results that
// follow an answer's calls are either one for each or none.
func NewDialogue(messages []Message) (Dialogue, error) {
	spoken := make([]Message, 0, len(messages))
	for _, next := range messages {
		switch {
		case next.isEmpty():
			// Frontends keep an empty message where an answer failed.
		case next.Role == System:
		case next.isReset():
			spoken = append(spoken[:0], next)
		default:
			spoken = append(spoken, next)
		}
	}
	// A reset with messages after it has been dealt with. It is no part of the chat, and nor is its confirmation.
	if len(spoken) > 1 && spoken[0].isReset() {
		spoken = spoken[1:]
		if spoken[0].Role == turn.Assistant && len(spoken[0].Calls) == 0 {
			spoken = spoken[1:]
		}
	}
	spoken, err := regroup(spoken)
	if err != nil {
		return Dialogue{}, err
	}
	firstFresh := len(spoken)
	for firstFresh > 0 && spoken[firstFresh-1].Role != turn.Assistant {
		firstFresh--
	}
	if firstFresh == len(spoken) {
		if firstFresh > 0 && len(spoken[firstFresh-1].Calls) > 0 {
			return Dialogue{}, missingResult(spoken[firstFresh-1].Calls[0])
		}
		return Dialogue{}, turn.Refuse(turn.CodeInvalid,
			"messages must end with a user message that is not empty; a CLI cannot continue an assistant message")
	}
	return Dialogue{system: systemText(messages), past: spoken[:firstFresh], fresh: spoken[firstFresh:]}, nil
}

func systemText(messages []Message) string {
	var texts []string
	for _, next := range messages {
		if next.Role == System && !next.isEmpty() {
			texts = append(texts, next.Text)
		}
	}
	return strings.Join(texts, paragraph)
}

// regroup undoes the ways in which formats and SDKs split an answer and its results over several messages.
func regroup(spoken []Message) ([]Message, error) {
	grouped := make([]Message, 0, len(spoken))
	var calls []turn.ToolCall
	for len(spoken) > 0 {
		end := 1
		for end < len(spoken) && spoken[end].Role == spoken[0].Role {
			end++
		}
		run := spoken[:end]
		spoken = spoken[end:]
		if run[0].Role == turn.Assistant {
			answer := join(run)
			grouped, calls = append(grouped, answer), answer.Calls
			continue
		}
		results, err := resultsOf(calls, run)
		if err != nil {
			return nil, err
		}
		if len(results) > 0 {
			grouped = append(grouped, Message{Role: turn.User, Results: results})
		}
		for _, next := range run {
			if next.Results = nil; next.hasContent() {
				grouped = append(grouped, next)
			}
		}
	}
	return grouped, nil
}

// resultsOf returns the results in the messages that follow calls, in the order of the calls.
func resultsOf(calls []turn.ToolCall, messages []Message) ([]turn.ToolResult, error) {
	if !slices.ContainsFunc(messages, func(next Message) bool { return len(next.Results) > 0 }) {
		return nil, nil
	}
	places := make(map[string]int, len(calls))
	for place, call := range calls {
		if _, taken := places[call.ID]; taken {
			return nil, turn.Refuse(turn.CodeInvalid, "two tool calls of one message have the id %.80q", call.ID)
		}
		places[call.ID] = place
	}
	results, answered := make([]turn.ToolResult, len(calls)), make([]bool, len(calls))
	for _, next := range messages {
		for _, result := range next.Results {
			place, known := places[result.ID]
			if !known {
				return nil, turn.Refuse(turn.CodeInvalid,
					"the tool result for %.80q answers no call of the assistant's message before it", result.ID)
			}
			if answered[place] {
				return nil, turn.Refuse(turn.CodeInvalid, "the tool call %.80q has two results; send one", result.ID)
			}
			results[place], answered[place] = result, true
		}
	}
	if place := slices.Index(answered, false); place >= 0 {
		return nil, missingResult(calls[place])
	}
	return results, nil
}

func missingResult(call turn.ToolCall) error {
	return turn.Refuse(turn.CodeInvalid, "the tool call %.80q has no result; send one for each call", call.ID)
}
