// Package conformance_test has the vendors' SDKs judge our wire formats. It is a package of its own because they take
// long to compile.
package conformance_test

import (
	"encoding/json"
	"reflect"
	"testing"

	anthropicsdk "github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	openaisdk "github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/anthropic"
	"github.com/turnpike/turnpike/backends/openai"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/turn"
)

const (
	system, prompt = "Be terse.", "two \"é\"\n<b>"
	// image is "png" in base64.
	image, imageURL = "cG5n", "data:image/png;base64,cG5n"
	key, maxTokens  = "k", 77
)

// answer is what a client made of a stream.
type answer struct {
	text   string
	output int64
}

// compare puts one turn to a mock through our backend and through an SDK. Requests and answers must be the same.
func compare(t *testing.T, backend func(string, backends.API) backends.Backend, sdk func(url string) (answer, error)) {
	t.Helper()
	mock := mockapi.Start()
	defer mock.Close()
	api := backends.API{BaseURL: mock.URL + "/v1", Key: key, MaxTokens: map[string]int{"m": maxTokens}}
	got := driverrig.NewWorker(t).Run(driverrig.Resolve(t, backend("p", api), backends.Config{}), driverrig.Turn{
		Setup: backends.Setup{Model: "m", System: system},
		Prompt: backends.Prompt{
			Text: prompt, Images: []turn.Image{{MimeType: "image/png", Data: []byte("png")}},
			History: []turn.Message{{Role: turn.User, Content: "one"}, {Role: turn.Assistant, Content: "ok"}},
		},
	})
	want, err := sdk(mock.URL)
	if err != nil || want.text == "" || (answer{got.Text, got.Usage.Output}) != want {
		t.Fatalf("we read %+v; the SDK read %+v, %v", got, want, err)
	}
	ours, theirs := mock.Requests()[0], mock.Requests()[1]
	var ourBody, theirBody any
	driverrig.Must(t, json.Unmarshal(ours.Body, &ourBody))
	driverrig.Must(t, json.Unmarshal(theirs.Body, &theirBody))
	if ourBody == nil || !reflect.DeepEqual(ourBody, theirBody) {
		t.Errorf("we sent      %s\nthe SDK sent %s", ours.Body, theirs.Body)
	}
	for _, name := range []string{"Authorization", "X-Api-Key", "Anthropic-Version", "Content-Type"} {
		if ours.Header.Get(name) != theirs.Header.Get(name) {
			t.Errorf("%s is %q, and the SDK's %q", name, ours.Header.Get(name), theirs.Header.Get(name))
		}
	}
}

func TestMessagesAreAsTheSDKs(t *testing.T) {
	t.Parallel()
	compare(t, anthropic.Backend, func(url string) (answer, error) {
		service := anthropicsdk.NewMessageService(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey(key))
		text := anthropicsdk.NewTextBlock
		events := service.NewStreaming(t.Context(), anthropicsdk.MessageNewParams{
			Model: "m", MaxTokens: maxTokens, System: []anthropicsdk.TextBlockParam{{Text: system}},
			Messages: []anthropicsdk.MessageParam{
				anthropicsdk.NewUserMessage(text("one")), anthropicsdk.NewAssistantMessage(text("ok")),
				anthropicsdk.NewUserMessage(anthropicsdk.NewImageBlockBase64("image/png", image), text(prompt)),
			},
		})
		defer events.Close()
		var got answer
		for events.Next() {
			got.text += events.Current().Delta.Text
			got.output = max(got.output, events.Current().Usage.OutputTokens)
		}
		return got, events.Err()
	})
}

func TestChatCompletionsAreAsTheSDKs(t *testing.T) {
	t.Parallel()
	compare(t, openai.Backend, func(url string) (answer, error) {
		service := openaisdk.NewChatCompletionService(openaioption.WithBaseURL(url+"/v1"), openaioption.WithAPIKey(key))
		chunks := service.NewStreaming(t.Context(), openaisdk.ChatCompletionNewParams{
			Model: "m", MaxTokens: openaisdk.Int(maxTokens),
			StreamOptions: openaisdk.ChatCompletionStreamOptionsParam{IncludeUsage: openaisdk.Bool(true)},
			Messages: []openaisdk.ChatCompletionMessageParamUnion{
				openaisdk.SystemMessage(system), openaisdk.UserMessage("one"), openaisdk.AssistantMessage("ok"),
				openaisdk.UserMessage([]openaisdk.ChatCompletionContentPartUnionParam{
					openaisdk.TextContentPart(prompt),
					openaisdk.ImageContentPart(openaisdk.ChatCompletionContentPartImageImageURLParam{URL: imageURL}),
				}),
			},
		})
		defer chunks.Close()
		var got answer
		for chunks.Next() {
			for _, choice := range chunks.Current().Choices {
				got.text += choice.Delta.Content
			}
			got.output = max(got.output, chunks.Current().Usage.CompletionTokens)
		}
		return got, chunks.Err()
	})
}

func TestResponsesAreAsTheSDKs(t *testing.T) {
	t.Parallel()
	compare(t, openai.ResponsesBackend, func(url string) (answer, error) {
		service := responses.NewResponseService(openaioption.WithBaseURL(url+"/v1"), openaioption.WithAPIKey(key))
		parts := responses.ResponseInputMessageContentListParam{
			{OfInputText: &responses.ResponseInputTextParam{Text: prompt}},
			{OfInputImage: &responses.ResponseInputImageParam{ImageURL: openaisdk.String(imageURL), Detail: "auto"}},
		}
		events := service.NewStreaming(t.Context(), responses.ResponseNewParams{
			Model: "m", Instructions: openaisdk.String(system),
			MaxOutputTokens: openaisdk.Int(maxTokens), Store: openaisdk.Bool(false),
			Input: responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{
				responses.ResponseInputItemParamOfMessage("one", "user"),
				responses.ResponseInputItemParamOfMessage("ok", "assistant"),
				responses.ResponseInputItemParamOfMessage(parts, "user"),
			}},
		})
		defer events.Close()
		var got answer
		for events.Next() {
			if events.Current().Type == "response.output_text.delta" {
				got.text += events.Current().Delta
			}
			got.output = max(got.output, events.Current().Response.Usage.OutputTokens)
		}
		return got, events.Err()
	})
}
