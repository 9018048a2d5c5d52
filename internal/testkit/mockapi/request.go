package mockapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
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
	Stream      bool
	// Compaction marks a CLI's request for a summary, which is answered with all the user texts.
	Compaction bool
	Header     http.Header
	Body       []byte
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

// addImage takes base64, bare or in a data URL. What does not decode is recorded as far as it does.
func (r *Request) addImage(encoded string) {
	image, _ := base64.StdEncoding.DecodeString(encoded[strings.IndexByte(encoded, ',')+1:])
	r.Images = append(r.Images, image)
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
