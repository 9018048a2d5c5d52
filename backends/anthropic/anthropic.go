// Package anthropic is the provider for Anthropic's Messages API, and for any server that speaks it.
package anthropic

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/hosted"
	"github.com/turnpike/turnpike/turn"
)

// ID is the provider that needs no config but ANTHROPIC_API_KEY.
const ID = "anthropic"

// defaultMaxTokens is within every current model's limit. The API has no default of its own.
const defaultMaxTokens = 32_000

// Backend returns a provider with the given id.
func Backend(id string, api backends.API) backends.Backend {
	return hosted.Vendor{
		ID: ID, URL: "https://api.anthropic.com", KeyVariable: "ANTHROPIC_API_KEY", URLVariable: "ANTHROPIC_BASE_URL", Ask: ask,
	}.Backend(id, api)
}

func ask(ctx context.Context, call *hosted.Call) (backends.Result, error) {
	options := []option.RequestOption{
		option.WithBaseURL(strings.TrimSuffix(strings.TrimRight(call.URL, "/"), "/v1")),
		option.WithHTTPClient(call), option.WithMaxRetries(0), option.WithoutOpenTelemetry(),
	}
	if call.Key != "" {
		options = append(options, option.WithAPIKey(call.Key))
	}
	// Unlike a whole client, one service reads no environment and links none of the others.
	service := sdk.NewMessageService(options...)
	events := service.NewStreaming(ctx, request(call))
	defer events.Close()

	var text strings.Builder
	var usage turn.Usage
	var stop sdk.StopReason
	ended := false
	for events.Next() {
		switch event := events.Current(); event.Type {
		case "message_start":
			u := event.Message.Usage
			usage = turn.Usage{Input: u.InputTokens, Output: u.OutputTokens, CacheRead: u.CacheReadInputTokens, CacheWrite: u.CacheCreationInputTokens}
		case "content_block_delta":
			text.WriteString(event.Delta.Text)
			call.Stream.Thinking(event.Delta.Thinking)
			call.Stream.Delta(event.Delta.Text)
		case "message_delta":
			u := event.Usage
			usage = turn.Usage{
				Input: cmp.Or(u.InputTokens, usage.Input), Output: cmp.Or(u.OutputTokens, usage.Output),
				CacheRead: cmp.Or(u.CacheReadInputTokens, usage.CacheRead), CacheWrite: cmp.Or(u.CacheCreationInputTokens, usage.CacheWrite),
			}
			stop = event.Delta.StopReason
		case "message_stop":
			ended = true
		}
	}
	if failure, ok := errors.AsType[*sdk.Error](events.Err()); ok {
		return backends.Result{}, hosted.Failure(0, failure.RawJSON())
	}
	switch {
	case !ended:
		return backends.Result{}, cmp.Or(events.Err(), hosted.ErrCut)
	case stop == sdk.StopReasonMaxTokens:
		return backends.Result{}, hosted.TooLong()
	case stop == sdk.StopReasonRefusal:
		return backends.Result{}, backends.Reported(turn.ClassInvalid, "the provider's safety filter stopped the answer")
	case stop == "model_context_window_exceeded":
		return backends.Result{}, backends.Reported(turn.ClassContextOverflow, "the answer ran past the model's context window")
	}
	return backends.Result{Text: text.String(), Usage: usage}, nil
}

func request(call *hosted.Call) sdk.MessageNewParams {
	params := sdk.MessageNewParams{Model: call.Model, MaxTokens: cmp.Or(call.MaxTokens, defaultMaxTokens)}
	if call.System != "" {
		params.System = []sdk.TextBlockParam{{Text: call.System}}
	}
	for _, message := range call.Prompt.History {
		if blocks := textBlocks(message.Content); blocks != nil {
			params.Messages = append(params.Messages, sdk.MessageParam{Role: sdk.MessageParamRole(message.Role), Content: blocks})
		}
	}
	var blocks []sdk.ContentBlockParamUnion
	for _, image := range call.Prompt.Images {
		blocks = append(blocks, sdk.NewImageBlockBase64(image.MimeType, base64.StdEncoding.EncodeToString(image.Data)))
	}
	params.Messages = append(params.Messages, sdk.NewUserMessage(append(blocks, textBlocks(call.Prompt.Text)...)...))
	return params
}

// textBlocks leaves out blank text, which the API refuses.
func textBlocks(text string) []sdk.ContentBlockParamUnion {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return []sdk.ContentBlockParamUnion{sdk.NewTextBlock(text)}
}
