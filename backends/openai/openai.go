// Package openai is the provider for OpenAI's two formats, Chat Completions and Responses, and for any server that
// speaks one of them.
package openai

import (
	"context"
	"encoding/base64"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// ID is the provider that needs no config but OPENAI_API_KEY.
const ID = "openai"

const vendorURL = "https://api.openai.com/v1"

// Backend returns a provider with the given id that speaks Chat Completions.
func Backend(id string, api backends.API) backends.Backend { return vendor(askChat).Backend(id, api) }

// ResponsesBackend returns a provider with the given id that speaks Responses.
func ResponsesBackend(id string, api backends.API) backends.Backend {
	return vendor(askResponses).Backend(id, api)
}

func vendor(ask func(context.Context, *hosted.Call) (turn.Usage, error)) hosted.Vendor {
	return hosted.Vendor{
		ID: ID, URL: vendorURL, Ask: ask,
		KeyVariable: "OPENAI_API_KEY", URLVariable: "OPENAI_BASE_URL",
	}
}

// message has the same shape in both formats. Its content is a string, or a list of the format's parts. Parts are used
// only for images, since a text-only server may take nothing but a string.
type message struct {
	Role    string `json:"role"`
	Content any    `json:"content"`
}

func history(prompt backends.Prompt) (messages []message) {
	for _, earlier := range prompt.History {
		messages = append(messages, message{Role: string(earlier.Role), Content: earlier.Content})
	}
	return messages
}

func dataURL(image turn.Image) string {
	return "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

// usageOf takes the cached tokens out of the input, where OpenAI counts them too.
func usageOf(input, cached, output int64) turn.Usage {
	return turn.Usage{Input: max(input-cached, 0), Output: output, CacheRead: cached}
}
