package responses

import (
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/turn"
)

// The statuses of a response and of its items.
const (
	queued     = "queued"
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
	failed     = "failed"
	cancelled  = "cancelled"
)

type response struct {
	ID                 string             `json:"id"`
	Object             string             `json:"object"`
	CreatedAt          int64              `json:"created_at"`
	CompletedAt        *int64             `json:"completed_at"`
	Status             string             `json:"status"`
	Error              *failure           `json:"error"`
	IncompleteDetails  *incompleteDetails `json:"incomplete_details"`
	Model              string             `json:"model"`
	Output             []item             `json:"output"`
	Usage              *usage             `json:"usage"`
	PreviousResponseID *string            `json:"previous_response_id"`
	Background         bool               `json:"background"`
	Store              bool               `json:"store"`
	Metadata           map[string]string  `json:"metadata"`
	settings
}

type failure struct {
	Code    turn.Class `json:"code"`
	Message string     `json:"message"`
}

type incompleteDetails struct {
	Reason string `json:"reason"`
}

// item is a message, a call or reasoning.
type item struct {
	Type      string    `json:"type"`
	ID        string    `json:"id"`
	Status    string    `json:"status,omitempty"`
	Role      turn.Role `json:"role,omitempty"`
	Content   []part    `json:"content,omitzero"`
	Summary   []part    `json:"summary,omitzero"`
	CallID    string    `json:"call_id,omitempty"`
	Name      string    `json:"name,omitempty"`
	Arguments *string   `json:"arguments,omitempty"`
}

type part struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Annotations and Logprobs are always empty, but SDKs expect them on a message's text.
	Annotations []struct{} `json:"annotations,omitzero"`
	Logprobs    []struct{} `json:"logprobs,omitzero"`
}

type usage struct {
	Input        int64 `json:"input_tokens"`
	Output       int64 `json:"output_tokens"`
	Total        int64 `json:"total_tokens"`
	InputDetails struct {
		Cached int64 `json:"cached_tokens"`
	} `json:"input_tokens_details"`
	OutputDetails struct {
		// Reasoning is always 0, since a turn does not count those tokens apart.
		Reasoning int64 `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
}

func newUsage(counted turn.Usage) *usage {
	input := openai.InputTokens(counted)
	converted := &usage{Input: input, Output: counted.Output, Total: input + counted.Output}
	converted.InputDetails.Cached = counted.CacheRead
	return converted
}

func outputText(text string) part {
	return part{Type: "output_text", Text: text, Annotations: []struct{}{}, Logprobs: []struct{}{}}
}

func summaryText(text string) part { return part{Type: "summary_text", Text: text} }

func messageItem(of turn.ID, status string, parts ...part) item {
	return item{
		Type: "message", ID: messagePrefix + string(of), Status: status, Role: turn.Assistant,
		Content: append([]part{}, parts...),
	}
}

func reasoningItem(of turn.ID, index int, parts ...part) item {
	return item{Type: "reasoning", ID: itemID(reasoningPrefix, index, of), Summary: append([]part{}, parts...)}
}

func callItems(ended turn.Turn) (items []item) {
	for index, call := range ended.ToolCalls {
		items = append(items, item{
			Type: "function_call", ID: itemID(callPrefix, index+1, ended.ID), Status: completed,
			CallID: call.ID, Name: call.Name, Arguments: new(string(call.Arguments)),
		})
	}
	return items
}

// hasMessage reports whether a successful turn's response has a message. It has none only if it has calls instead.
func hasMessage(ended turn.Turn) bool { return ended.Text != "" || len(ended.ToolCalls) == 0 }

func statusOf(of turn.Turn) string {
	switch {
	case of.State == turn.Succeeded && of.StopReason == turn.StopLength:
		return incomplete
	case of.State == turn.Succeeded:
		return completed
	case of.State == turn.Failed:
		return failed
	case of.State == turn.Cancelled:
		return cancelled
	case of.State == turn.Running || !of.StartedAt.IsZero():
		return inProgress
	default:
		return queued
	}
}

// describe returns a turn's response without its output. If the error is not nil, only the settings are missing.
func (d describer) describe(of turn.Turn) (made response, err error) {
	made = response{
		ID: responsePrefix + string(of.ID), Object: "response", CreatedAt: of.CreatedAt.Unix(), Status: statusOf(of),
		Model: of.Model, Output: []item{}, Background: d.stored.Background, Store: d.stores, Metadata: d.stored.Labels,
	}
	if made.Metadata == nil {
		made.Metadata = map[string]string{}
	}
	if d.stored.Previous != "" {
		made.PreviousResponseID = new(responsePrefix + string(d.stored.Previous))
	}
	if of.State.Finished() {
		made.Usage = newUsage(of.Usage)
	}
	switch {
	case made.Status == completed:
		made.CompletedAt = new(of.FinishedAt.Unix())
	case made.Status == incomplete:
		made.IncompleteDetails = &incompleteDetails{Reason: "max_output_tokens"}
	case made.Status == failed && of.Error != nil:
		made.Error = &failure{Code: of.Error.Class, Message: of.Error.Message}
	}
	made.settings, err = d.settingsOf(of.ID)
	return made, err
}

// whole returns a turn's response as it stands.
func (d describer) whole(of turn.Turn, thought string) (response, error) {
	made, err := d.describe(of)
	if of.State != turn.Succeeded {
		return made, err
	}
	if thought != "" {
		made.Output = append(made.Output, reasoningItem(of.ID, 0, summaryText(thought)))
	}
	if hasMessage(of) {
		made.Output = append(made.Output, messageItem(of.ID, made.Status, outputText(of.Text)))
	}
	made.Output = append(made.Output, callItems(of)...)
	return made, err
}
