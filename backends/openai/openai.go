// Package openai is the provider for OpenAI's Chat Completions API, and for any server that speaks it.
package openai

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// ID is the provider that needs no config but OPENAI_API_KEY.
const ID = "openai"

const vendorURL = "https://api.openai.com/v1"

// Backend returns a provider with the given id.
func Backend(id string, api backends.API) backends.Backend {
	return hosted.Vendor{ID: ID, URL: vendorURL, KeyVariable: "OPENAI_API_KEY", URLVariable: "OPENAI_BASE_URL", Ask: ask}.Backend(id, api)
}

func ask(ctx context.Context, call *hosted.Call) (backends.Result, error) {
	options := []option.RequestOption{option.WithBaseURL(call.URL), option.WithHTTPClient(call), option.WithMaxRetries(0)}
	if call.Key != "" {
		options = append(options, option.WithAPIKey(call.Key))
	}
	// Unlike a whole client, one service reads no environment and links none of the others.
	service := sdk.NewChatCompletionService(options...)
	chunks := service.NewStreaming(ctx, request(call))
	defer chunks.Close()

	var text strings.Builder
	var usage turn.Usage
	var finish string
	for chunks.Next() {
		chunk := chunks.Current()
		if u := chunk.Usage; u.PromptTokens+u.CompletionTokens > 0 {
			cached := u.PromptTokensDetails.CachedTokens
			usage = turn.Usage{Input: max(u.PromptTokens-cached, 0), Output: u.CompletionTokens, CacheRead: cached}
		}
		for _, choice := range chunk.Choices {
			// Compatible servers have two names for reasoning; OpenAI sends none.
			raw, delta := choice.Delta.RawJSON(), choice.Delta.Content+choice.Delta.Refusal
			call.Stream.Thinking(cmp.Or(gjson.Get(raw, "reasoning_content").Str, gjson.Get(raw, "reasoning").Str))
			call.Stream.Delta(delta)
			text.WriteString(delta)
			finish = cmp.Or(choice.FinishReason, finish)
		}
	}
	if failure, ok := errors.AsType[*ssestream.StreamError](chunks.Err()); ok {
		return backends.Result{}, hosted.Failure(0, string(failure.Event.Data))
	}
	switch finish {
	case "", "error":
		return backends.Result{}, cmp.Or(chunks.Err(), hosted.ErrCut)
	case "length":
		return backends.Result{}, hosted.TooLong()
	case "content_filter":
		return backends.Result{}, backends.Reported(turn.ClassInvalid, "the provider's content filter stopped the answer")
	}
	return backends.Result{Text: text.String(), Usage: usage}, nil
}

func request(call *hosted.Call) sdk.ChatCompletionNewParams {
	params := sdk.ChatCompletionNewParams{Model: call.Model, StreamOptions: sdk.ChatCompletionStreamOptionsParam{IncludeUsage: sdk.Bool(true)}}
	// OpenAI's newer models refuse the old name, and many compatible servers ignore the new one.
	if call.MaxTokens > 0 && call.URL == vendorURL {
		params.MaxCompletionTokens = sdk.Int(call.MaxTokens)
	} else if call.MaxTokens > 0 {
		params.MaxTokens = sdk.Int(call.MaxTokens)
	}
	if call.System != "" {
		params.Messages = append(params.Messages, sdk.SystemMessage(call.System))
	}
	for _, message := range call.Prompt.History {
		if message.Role == turn.Assistant {
			params.Messages = append(params.Messages, sdk.AssistantMessage(message.Content))
		} else {
			params.Messages = append(params.Messages, sdk.UserMessage(message.Content))
		}
	}
	params.Messages = append(params.Messages, userMessage(call.Prompt))
	return params
}

// userMessage uses parts only for images, since a text-only server may take nothing but a string.
func userMessage(prompt backends.Prompt) sdk.ChatCompletionMessageParamUnion {
	if len(prompt.Images) == 0 {
		return sdk.UserMessage(prompt.Text)
	}
	var parts []sdk.ChatCompletionContentPartUnionParam
	if prompt.Text != "" {
		parts = append(parts, sdk.TextContentPart(prompt.Text))
	}
	for _, image := range prompt.Images {
		url := "data:" + image.MimeType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		parts = append(parts, sdk.ImageContentPart(sdk.ChatCompletionContentPartImageImageURLParam{URL: url}))
	}
	return sdk.UserMessage(parts)
}
