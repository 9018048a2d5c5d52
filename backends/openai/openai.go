// Package openai is the provider for OpenAI's two formats, Chat Completions and Responses, and for any server that
// speaks one of them.
package openai

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// ID is the provider that needs no config but OPENAI_API_KEY.
const ID = "openai"

const vendorURL = "https://api.openai.com/v1"

// Backend returns a provider with the given id that speaks Chat Completions.
func Backend(id string, api backends.API) backends.Backend {
	return vendor(func(model hosted.Model, setup backends.Setup) format {
		// OpenAI's newer models reason about a call of a function only in the Responses API.
		if model.AtVendor && len(setup.Functions) > 0 && familyOf(model).callsNeedResponses {
			return responses
		}
		return chat
	}).Backend(id, api)
}

// ResponsesBackend returns a provider with the given id that speaks Responses.
func ResponsesBackend(id string, api backends.API) backends.Backend {
	return vendor(func(hosted.Model, backends.Setup) format { return responses }).Backend(id, api)
}

type format int

const (
	chat format = iota
	responses
)

func vendor(formatFor func(hosted.Model, backends.Setup) format) hosted.Vendor {
	return hosted.Vendor{
		ID: ID, URL: vendorURL, KeyVariable: "OPENAI_API_KEY", URLVariable: "OPENAI_BASE_URL", ForcesCalls: true,
		Supports: func(model hosted.Model, setup backends.Setup) hosted.Support {
			return supports(formatFor(model, setup), model, setup)
		},
		Ask: func(ctx context.Context, call *hosted.Call) (hosted.Answer, error) {
			if formatFor(call.Model, call.Setup) == responses {
				return askResponses(ctx, call)
			}
			return askChat(ctx, call)
		},
	}
}

// content is a message's content in both formats. Parts are used only for images and files, since a text-only server
// may take nothing but a string.
type content[Part any] struct {
	text  string
	parts []Part
}

func (c content[Part]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if c.parts != nil {
		return jsonv2.MarshalEncode(encoder, c.parts)
	}
	return encoder.WriteToken(jsontext.String(c.text))
}

// toolChoice is a mode, or else the format's way of naming one function.
type toolChoice[Named any] struct {
	mode  turn.ChoiceMode
	named *Named
}

func newChoice[Named any](choice turn.ToolChoice, named Named) toolChoice[Named] {
	if choice.Name != "" {
		return toolChoice[Named]{named: &named}
	}
	return toolChoice[Named]{mode: choice.Mode}
}

func (c toolChoice[Named]) MarshalJSON() ([]byte, error) {
	if c.named != nil {
		return json.Marshal(c.named)
	}
	return json.Marshal(c.mode)
}

// strictSchema is a schema for the answer, which the API enforces.
type strictSchema struct {
	Name   string          `json:"name"`
	Strict bool            `json:"strict"`
	Schema json.RawMessage `json:"schema"`
}

func newStrictSchema(schema json.RawMessage) strictSchema {
	return strictSchema{Name: "answer", Strict: true, Schema: schema}
}

// inlineFile is a PDF in both formats.
type inlineFile struct {
	Name string `json:"filename,omitempty"`
	Data string `json:"file_data,omitempty"`
}

func newInlineFile(pdf turn.File) inlineFile {
	name := cmp.Or(pdf.Name, "document")
	if !strings.HasSuffix(name, ".pdf") {
		name += ".pdf" // The API goes by the name.
	}
	return inlineFile{Name: name, Data: dataURL("application/pdf", pdf.Data)}
}

func dataURL(mimeType string, data []byte) string {
	return "data:" + mimeType + ";base64," + base64.StdEncoding.EncodeToString(data)
}

// usageOf takes the cached tokens out of the input, where OpenAI counts them too.
func usageOf(input, cached, output int64) turn.Usage {
	return turn.Usage{Input: max(input-cached, 0), Output: output, CacheRead: cached}
}
