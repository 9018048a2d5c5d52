package mockapi

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/turn"
)

// Vendor is one of the APIs that the mock speaks.
type Vendor string

// The vendors.
const (
	Anthropic       Vendor = "anthropic"
	OpenAIResponses Vendor = "openai-responses"
	OpenAIChat      Vendor = "openai-chat"
	Gemini          Vendor = "gemini"
)

// Request is one model request, in the same terms for every vendor.
type Request struct {
	Vendor Vendor
	// Key is the API key or bearer token.
	Key   string
	Model string
	// System joins all system and developer text.
	System string
	// UserTexts holds what the user said, oldest first, without the context that a CLI adds in the user's name.
	UserTexts      []string
	AssistantTexts []string
	// Images holds the decoded bytes of every image.
	Images [][]byte
	Effort string
	// Tools names the tools on offer.
	Tools []string
	// ToolResults holds the results of the tool calls since the last user text.
	ToolResults []string
	// Calls holds every tool call in the request's history, with its result.
	Calls []PastCall
	// Orphans counts the results that follow no call, or a call that has its result already.
	Orphans int
	// Documents holds the decoded bytes of every PDF.
	Documents [][]byte
	Stream    bool
	// Compaction marks a CLI's request for a summary, which is answered with all the user texts.
	Compaction bool
	Header     http.Header
	Body       []byte
}

// PastCall is a tool call in a request's history.
type PastCall struct {
	ID, Name, Arguments string
	Result              string
	Answered            bool
}

// Offered returns the name under which the request offers a caller's function: with a CLI's prefix, or as an alias.
// It returns the name itself if no tool is like it.
func (r Request) Offered(function string) string {
	plain := strings.NewReplacer("-", "_", ".", "_")
	best := ""
	for _, tool := range r.Tools {
		name := tool
		for _, prefix := range []string{"mcp__caller__", "mcp__caller/", "mcp_caller_"} {
			name = strings.TrimPrefix(name, prefix)
		}
		isAlias := strings.HasSuffix(name, "_"+turn.Hash(function)[:8])
		if (plain.Replace(name) == plain.Replace(function) || isAlias) && len(tool) > len(best) {
			best = tool
		}
	}
	return cmp.Or(best, function)
}

func (r *Request) addResult(id, result string) {
	r.ToolResults = append(r.ToolResults, result)
	at := slices.IndexFunc(r.Calls, func(call PastCall) bool { return call.ID == id && !call.Answered })
	if at < 0 {
		r.Orphans++
		return
	}
	r.Calls[at].Result, r.Calls[at].Answered = result, true
}

// Prompt returns the last user text.
func (r Request) Prompt() string {
	if len(r.UserTexts) == 0 {
		return ""
	}
	return r.UserTexts[len(r.UserTexts)-1]
}

// Count returns how often text occurs in the user texts.
func (r Request) Count(text string) int {
	return strings.Count(strings.Join(r.UserTexts, "\x00"), text)
}

// Mentions reports whether a word occurs anywhere in the body. It does not undo JSON's escapes.
func (r Request) Mentions(word string) bool { return bytes.Contains(r.Body, []byte(word)) }

func (r *Request) addSystem(text string) {
	if r.System != "" && text != "" {
		r.System += "\n"
	}
	r.System += text
}

// addUser records text unless it starts like something that the CLI injected.
func (r *Request) addUser(text string, injected ...string) {
	trimmed := strings.TrimSpace(text)
	isInjected := slices.ContainsFunc(injected, func(start string) bool { return strings.HasPrefix(trimmed, start) })
	if trimmed != "" && !isInjected {
		r.UserTexts = append(r.UserTexts, text)
		r.ToolResults = nil
	}
}

// addMedia takes an image or a PDF in base64, bare or in a data URL. What does not decode is recorded as far as it
// does.
func (r *Request) addMedia(encoded string) {
	data, _ := base64.StdEncoding.DecodeString(encoded[strings.IndexByte(encoded, ',')+1:])
	if (turn.File{Data: data}).IsPDF() {
		r.Documents = append(r.Documents, data)
	} else {
		r.Images = append(r.Images, data)
	}
}

// parts is a list that the APIs also accept as a string, which stands for one part with that text.
type parts[Part any] []Part

func (p *parts[Part]) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte(`[{"type":"text","text":`), data, []byte(`}]`))
	}
	return json.Unmarshal(data, (*[]Part)(p))
}

// textOf returns a JSON string's value, and any other JSON as it is written.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
