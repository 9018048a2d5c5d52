package gemini

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

// recorded is what the session's file has gained since a prompt was sent.
type recorded struct {
	// lastMessage is the text of the last message.
	lastMessage string
	// answered says that the last message is an answer of the model's, and ended that Gemini has finished writing it.
	answered, ended bool
	// damaged says that a line was not a record.
	damaged bool
	// results holds the ids of the tool calls whose results are in it.
	results []string
	// refused lists the calls of tools that the policy hides, which Gemini answers without an update.
	refused []functionResponse
	// batch is the last message with calls. Gemini writes it before it announces the first of them.
	batch batch
	// calls holds every call by its id, since the file may be several messages ahead of what Gemini has announced.
	calls map[string]recordedCall
	// usage sums the tokens of the model's messages. counted is the last of those, which Gemini may write again.
	usage   turn.Usage
	counted string
}

type batch struct {
	ID        string
	ToolCalls []recordedCall
}

type recordedCall struct {
	ID, Name string
	Args     json.RawMessage
	// Result holds the parts that answer a call that has run.
	Result []json.RawMessage
}

type functionResponse struct {
	ID, Name string
	Response struct{ Error string }
}

func (b batch) index(id string) int {
	return slices.IndexFunc(b.ToolCalls, func(call recordedCall) bool { return call.ID == id })
}

// idOf returns the caller's id for a call. Gemini's own holds the function's name, and may be too long for an API.
func (b batch) idOf(call recordedCall) string { return "call_" + turn.Hash(b.ID + " " + call.ID)[:24] }

// add takes the file's next line.
func (r *recorded) add(line []byte) {
	var record struct {
		batch
		Type    string
		Content json.RawMessage
		Tokens  *struct{ Input, Output, Cached, Thoughts int64 }
	}
	if err := json.Unmarshal(line, &record); err != nil {
		r.damaged = true
		return
	}
	if record.Type == "" {
		// Gemini follows each message with a record of the time, and has then finished writing.
		r.ended = r.answered
		return
	}
	r.answered, r.ended = record.Type == "gemini" && len(record.ToolCalls) == 0, false
	if len(record.ToolCalls) > 0 {
		r.batch = record.batch
	}
	for _, call := range record.ToolCalls {
		if r.calls == nil {
			r.calls = map[string]recordedCall{}
		}
		r.calls[call.ID] = recordedCall{Name: call.Name, Args: call.Args}
	}
	if count := record.Tokens; count != nil && record.ID != r.counted {
		r.counted = record.ID
		r.usage = acp.Sum(r.usage, tokens(acp.Usage{
			InputTokens: count.Input, OutputTokens: count.Output,
			CachedReadTokens: count.Cached, ThoughtTokens: count.Thoughts,
		}))
	}
	r.addContent(record.Content)
}

func (r *recorded) addContent(content json.RawMessage) {
	r.lastMessage = ""
	var parts []struct {
		Text             string
		FunctionResponse functionResponse
	}
	if err := json.Unmarshal(content, &r.lastMessage); err != nil {
		_ = json.Unmarshal(content, &parts) // A part of another shape is neither text nor a result.
	}
	for _, part := range parts {
		r.lastMessage += part.Text
		result := part.FunctionResponse
		if result.ID != "" {
			r.results = append(r.results, result.ID)
		}
		if result.Response.Error == `Tool "`+result.Name+`" not found in registry.` {
			r.refused = append(r.refused, result)
		}
	}
}

// endsWith reports whether the file holds a turn's end: the result of its last tool call, if any, and its last message.
// Gemini stops writing for good when the disk is full, so a file with the end has the whole turn.
func (r *recorded) endsWith(lastTool, lastMessage string) bool {
	return r.ended && !r.damaged && (lastTool == "" || slices.Contains(r.results, lastTool)) &&
		visibleText(r.lastMessage) == visibleText(lastMessage)
}

var (
	zeroWidth   = lazyregexp.New(`[\x{200b}-\x{200f}\x{feff}]`)
	htmlComment = lazyregexp.New(`(?s)<!--.*?-->`)
)

// visibleText removes from a message the parts that Gemini leaves out when it records one.
func visibleText(text string) string {
	return strings.TrimSpace(htmlComment().ReplaceAllString(zeroWidth().ReplaceAllString(text, ""), ""))
}
