package mockapi

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"
)

var claudeInjected = []string{
	"<system-reminder>", "[Request interrupted", "[Image", "<local-command", "<command-",
	"Base directory for this skill",
}

// claudeContinues begins the message with which Claude Code asks for the rest of an answer that met the output limit.
const claudeContinues = "Output token limit hit"

var anthropicEndings = map[Ending]string{Whole: "end_turn", Length: "max_tokens", Filtered: "refusal"}

var anthropicRefusals = map[Failure]refusal{
	Auth: {status: 401, kind: "authentication_error", message: "invalid x-api-key"},
	Billing: {
		status: 400, kind: "invalid_request_error",
		message: "Your credit balance is too low to access the Anthropic API.",
	},
	RateLimit: {
		status: 429, kind: "rate_limit_error", message: "This request would exceed your per-minute rate limit.",
	},
	Quota: {
		status: 429, kind: "rate_limit_error", message: "This request would exceed your account's rate limit.",
	},
	Overloaded:    {status: 529, kind: "overloaded_error", message: "Overloaded"},
	ServerError:   {status: 500, kind: "api_error", message: "Internal server error"},
	ModelNotFound: {status: 404, kind: "not_found_error", message: "model: no-such-model"},
	ContextOverflow: {
		status: 400, kind: "invalid_request_error", message: "prompt is too long: 250000 tokens > 200000 maximum",
	},
}

type anthropicWire struct{}

type anthropicBlock struct {
	Type, Text, ID, Name string
	Content, Input       json.RawMessage
	CallID               string `json:"tool_use_id"`
	Source               struct{ Data string }
}

func (s *Server) routeAnthropic(routes *http.ServeMux) {
	routes.Handle("POST /v1/messages", s.model(Anthropic, anthropicWire{}))
	routes.HandleFunc("POST /v1/messages/count_tokens", func(w http.ResponseWriter, _ *http.Request) {
		sendJSON(w, http.StatusOK, object{"input_tokens": Usage.Input})
	})
}

func (anthropicWire) parse(_ *http.Request, request *Request) error {
	var body struct {
		Model    string
		Stream   bool
		System   parts[anthropicBlock]
		Messages []struct {
			Role    string
			Content parts[anthropicBlock]
		}
		Tools  []struct{ Name string }
		Output struct{ Effort string } `json:"output_config"`
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model, request.Stream, request.Effort = body.Model, body.Stream, body.Output.Effort
	for _, block := range body.System {
		request.addSystem(block.Text)
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, tool.Name)
	}
	for _, message := range body.Messages {
		for _, block := range message.Content {
			block.record(message.Role, request)
		}
	}
	request.Compaction = strings.Contains(request.Prompt(), "create a detailed summary of")
	return nil
}

func (b anthropicBlock) record(role string, request *Request) {
	switch {
	case b.Type == "image" || b.Type == "document":
		request.addMedia(b.Source.Data)
	case b.Type == "tool_result":
		request.addResult(b.CallID, textOf(b.Content))
	case b.Type == "tool_use":
		request.Calls = append(request.Calls, PastCall{ID: b.ID, Name: b.Name, Arguments: string(b.Input)})
	case b.Type != "text":
	case role == "user":
		request.addUser(b.Text, claudeInjected...)
	case role == "assistant":
		request.AssistantTexts = append(request.AssistantTexts, b.Text)
	default:
		request.addSystem(b.Text)
	}
}

func (anthropicWire) refuse(w http.ResponseWriter, failure Failure) {
	if failure == RateLimit {
		w.Header().Set("Retry-After", "1")
	}
	if failure == Quota {
		w.Header().Set("Retry-After", "3600")
		w.Header().Set("Anthropic-Ratelimit-Unified-Status", "rejected")
		w.Header().Set("Anthropic-Ratelimit-Unified-Representative-Claim", "five_hour")
		w.Header().Set("Anthropic-Ratelimit-Unified-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))
	}
	refused := refusalOf(anthropicRefusals, failure)
	sendJSON(w, refused.status, object{
		"type": "error", "error": object{"type": refused.kind, "message": refused.message},
	})
}

func (anthropicWire) answer(w http.ResponseWriter, request Request, reply reply) {
	usage := object{
		"input_tokens": Usage.Input, "cache_read_input_tokens": Usage.CacheRead, "output_tokens": Usage.Output,
	}
	message := object{
		"id": newID("msg_"), "type": "message", "role": "assistant", "model": request.Model, "usage": usage,
	}
	stop := anthropicEndings[reply.ending]
	if reply.calls != nil {
		stop = "tool_use"
	}
	use := func(name, input string) object {
		return object{"type": "tool_use", "id": newID("toolu_"), "name": name, "input": json.RawMessage(input)}
	}
	if !request.Stream {
		content := []object{{"type": "text", "text": reply.text()}}
		for _, call := range reply.calls {
			content = append(content, use(call.name, call.input))
		}
		message["content"], message["stop_reason"] = content, stop
		sendJSON(w, http.StatusOK, message)
		return
	}

	message["content"], usage["output_tokens"] = []object{}, 1
	sendEvent(w, "message_start", object{"message": message})
	index := 0
	start := func(block object) {
		sendEvent(w, "content_block_start", object{"index": index, "content_block": block})
	}
	add := func(delta object) { sendEvent(w, "content_block_delta", object{"index": index, "delta": delta}) }
	end := func() {
		sendEvent(w, "content_block_stop", object{"index": index})
		index++
	}
	if reply.thinking != "" {
		start(object{"type": "thinking", "thinking": "", "signature": ""})
		add(object{"type": "thinking_delta", "thinking": reply.thinking})
		add(object{"type": "signature_delta", "signature": "bW9jaw=="})
		end()
	}
	start(object{"type": "text", "text": ""})
	begun := false
	for text := range reply.deltas {
		if reply.blocks && begun {
			end()
			start(object{"type": "text", "text": ""})
		}
		add(object{"type": "text_delta", "text": text})
		begun = true
	}
	end()
	for _, call := range reply.calls {
		start(use(call.name, "{}"))
		add(object{"type": "input_json_delta", "partial_json": call.input})
		end()
	}
	sendEvent(w, "message_delta", object{
		"delta": object{"stop_reason": stop}, "usage": object{"output_tokens": Usage.Output},
	})
	sendEvent(w, "message_stop", object{})
}
