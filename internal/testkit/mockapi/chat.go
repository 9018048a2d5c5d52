package mockapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

var chatEndings = map[Ending]string{Whole: "stop", Length: "length", Filtered: "content_filter"}

var openAIRefusals = map[Failure]refusal{
	Auth: {401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."},
	Billing: {
		429, "insufficient_quota", "insufficient_quota",
		"You exceeded your current quota, please check your plan and billing details.",
	},
	RateLimit:   {429, "tokens", "rate_limit_exceeded", "Rate limit reached. Please try again in 1s."},
	Quota:       {429, "usage_limit_reached", "", "The usage limit has been reached"},
	Overloaded:  {503, "server_error", "server_is_overloaded", "The server is overloaded. Please try again later."},
	ServerError: {500, "server_error", "", "The server had an error."},
	ModelNotFound: {
		404, "invalid_request_error", "model_not_found",
		"The model `no-such-model` does not exist or you do not have access to it.",
	},
	ContextOverflow: {
		400, "invalid_request_error", "context_length_exceeded", "Your input exceeds the context window of this model.",
	},
}

// chatWire is OpenAI's Chat Completions API.
type chatWire struct{}

func (s *Server) routeChat(routes *http.ServeMux) {
	routes.Handle("POST /v1/chat/completions", s.model(OpenAIChat, chatWire{}))
}

func (chatWire) parse(_ *http.Request, request *Request) error {
	var body struct {
		Model    string
		Stream   bool
		Effort   string `json:"reasoning_effort"`
		Messages []struct {
			Role    string
			Content parts[struct {
				Type, Text string
				Image      struct{ URL string } `json:"image_url"`
				File       struct {
					Data string `json:"file_data"`
				}
			}]
			CallID string `json:"tool_call_id"`
			Calls  []struct {
				ID       string
				Function struct{ Name, Arguments string }
			} `json:"tool_calls"`
		}
		Tools []struct{ Function struct{ Name string } }
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model, request.Stream, request.Effort = body.Model, body.Stream, body.Effort
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Function.Name)
	}
	for _, message := range body.Messages {
		for _, call := range message.Calls {
			request.Calls = append(request.Calls,
				PastCall{ID: call.ID, Name: call.Function.Name, Arguments: call.Function.Arguments})
		}
		for _, part := range message.Content {
			switch {
			case part.Type == "file":
				request.addMedia(part.File.Data)
			case part.Type == "image_url":
				request.addMedia(part.Image.URL)
			case message.Role == "user":
				request.addUser(part.Text, "Image file at path ") // Copilot says so beside each image.
			case message.Role == "assistant":
				request.AssistantTexts = append(request.AssistantTexts, part.Text)
			case message.Role == "tool":
				request.addResult(message.CallID, part.Text)
			default:
				request.addSystem(part.Text)
			}
		}
	}
	return nil
}

func (chatWire) refuse(w http.ResponseWriter, failure Failure) { refuseAsOpenAI(w, failure) }

func refuseAsOpenAI(w http.ResponseWriter, failure Failure) {
	refused := refusalOf(openAIRefusals, failure)
	details := object{"type": refused.kind, "code": refused.code, "message": refused.message}
	if failure == RateLimit {
		w.Header().Set("Retry-After", "1")
	}
	if failure == Quota {
		w.Header().Set("Retry-After", "3600")
		details["resets_at"] = time.Now().Add(time.Hour).Unix()
	}
	sendJSON(w, refused.status, object{"error": details})
}

func (chatWire) answer(w http.ResponseWriter, request Request, reply reply) {
	usage := object{
		"prompt_tokens":         Usage.Input + Usage.CacheRead,
		"prompt_tokens_details": object{"cached_tokens": Usage.CacheRead},
		"completion_tokens":     Usage.Output,
		"total_tokens":          Usage.Input + Usage.CacheRead + Usage.Output,
	}
	completion := object{"id": newID("chatcmpl-"), "created": time.Now().Unix(), "model": request.Model}
	finish, last := chatEndings[reply.ending], object{}
	var calls []object
	for index, call := range reply.calls {
		function := object{"name": call.name, "arguments": call.input}
		calls = append(calls, object{"index": index, "id": newID("call_"), "type": "function", "function": function})
		finish, last["tool_calls"] = "tool_calls", calls
	}
	if !request.Stream {
		last["role"], last["content"] = "assistant", reply.text()
		completion["object"], completion["usage"] = "chat.completion", usage
		completion["choices"] = []object{{"index": 0, "message": last, "finish_reason": finish}}
		sendJSON(w, http.StatusOK, completion)
		return
	}

	completion["object"] = "chat.completion.chunk"
	send := func(choices ...object) {
		completion["choices"] = append([]object{}, choices...)
		sendEvent(w, "", completion)
	}
	send(object{"index": 0, "delta": object{"role": "assistant"}})
	if reply.thinking != "" {
		send(object{"index": 0, "delta": object{"reasoning_content": reply.thinking}})
	}
	for text := range reply.deltas {
		send(object{"index": 0, "delta": object{"content": text}})
	}
	send(object{"index": 0, "delta": last, "finish_reason": finish})
	completion["usage"] = usage
	send()
	fmt.Fprint(w, "data: [DONE]\n\n")
}
