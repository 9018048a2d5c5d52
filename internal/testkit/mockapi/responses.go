package mockapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
)

var codexInjected = []string{
	"<environment_context", "# AGENTS.md", "<user_instructions", "<turn_aborted", "<skill", "<recommended_plugins",
	"<image", "</image",
}

// compactionTrigger is the item with which Codex asks OpenAI itself to compact. Other providers get a prompt.
const compactionTrigger = "compaction_trigger"

var responsesEndings = map[Ending]string{Length: "max_output_tokens", Filtered: "content_filter"}

// responsesWire is OpenAI's Responses API, always streamed. A tool's name may be namespace/name,
// and an input that is not a JSON object goes to a free-form tool. Quote one that has several lines.
type responsesWire struct{}

type responsesItem struct {
	Type, Role, Text string
	Name, Input      string
	CallID           string `json:"call_id"`
	Content          parts[struct {
		Type, Text string
		Image      string `json:"image_url"`
		File       string `json:"file_data"`
	}]
	Arguments, Output, Tools json.RawMessage
}

type responsesTool struct {
	Type, Name string
	Tools      []responsesTool
}

func (s *Server) routeResponses(routes *http.ServeMux) {
	routes.Handle("POST /v1/responses", s.model(OpenAIResponses, responsesWire{}))
	// This tells Codex at once that there is no WebSocket transport.
	routes.HandleFunc("GET /v1/responses",
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUpgradeRequired) })
}

func (responsesWire) parse(_ *http.Request, request *Request) error {
	var body struct {
		Model, Instructions string
		Input               parts[responsesItem]
		Tools               []responsesTool
		Reasoning           struct{ Effort string }
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	request.Model = body.Model
	request.Stream = true
	request.Effort = body.Reasoning.Effort
	request.System = body.Instructions
	for _, item := range body.Input {
		var added []responsesTool
		// Codex gives its newer models their tools in the input.
		if item.Type == "additional_tools" && json.Unmarshal(item.Tools, &added) == nil {
			body.Tools = append(body.Tools, added...)
		}
	}
	for _, tool := range body.Tools {
		request.Tools = append(request.Tools, cmp.Or(tool.Name, tool.Type))
		for _, member := range tool.Tools {
			request.Tools = append(request.Tools, tool.Name+"/"+member.Name)
		}
	}
	for _, item := range body.Input {
		item.record(request)
	}
	request.Compaction = request.Prompt() == compactionTrigger ||
		strings.Contains(request.Prompt(), "CONTEXT CHECKPOINT COMPACTION")
	return nil
}

func (item responsesItem) record(request *Request) {
	request.addUser(item.Text)
	if item.Type == compactionTrigger {
		request.addUser(compactionTrigger)
	}
	if strings.HasSuffix(item.Type, "_output") {
		request.addResult(item.CallID, textOf(item.Output)+string(item.Tools))
	} else if item.CallID != "" {
		arguments := cmp.Or(item.Input, textOf(item.Arguments))
		request.Calls = append(request.Calls, PastCall{ID: item.CallID, Name: item.Name, Arguments: arguments})
	}
	for _, part := range item.Content {
		switch {
		case part.Type == "input_image" || part.Type == "input_file":
			request.addMedia(cmp.Or(part.Image, part.File))
		case item.Role == "user":
			request.addUser(part.Text, codexInjected...)
		case item.Role == "assistant":
			request.AssistantTexts = append(request.AssistantTexts, part.Text)
		case item.Role != "":
			request.addSystem(part.Text)
		}
	}
}

func (responsesWire) refuse(w http.ResponseWriter, failure Failure) {
	if failure != ContextOverflow {
		refuseAsOpenAI(w, failure)
		return
	}
	// The API finds this out only after the stream has begun.
	refused, id := openAIRefusals[failure], newID("resp_")
	sendEvent(w, "response.created", object{"response": object{"id": id}})
	sendEvent(w, "response.failed", object{
		"response": object{"id": id, "error": object{"code": refused.code, "message": refused.message}},
	})
}

func (responsesWire) answer(w http.ResponseWriter, request Request, reply reply) {
	id := newID("resp_")
	sendEvent(w, "response.created", object{"response": object{"id": id}})
	var output []object
	begin := func(item object) {
		sendEvent(w, "response.output_item.added", object{"output_index": len(output), "item": item})
	}
	finish := func(item object) {
		sendEvent(w, "response.output_item.done", object{"output_index": len(output), "item": item})
		output = append(output, item)
	}
	if reply.thinking != "" {
		item := object{"type": "reasoning", "id": newID("rs_"), "summary": []object{}}
		begin(item)
		sendEvent(w, "response.reasoning_summary_text.delta",
			object{"item_id": item["id"], "output_index": len(output), "summary_index": 0, "delta": reply.thinking})
		item["summary"] = []object{{"type": "summary_text", "text": reply.thinking}}
		finish(item)
	}

	message := object{
		"type": "message", "role": "assistant", "id": newID("msg_"), "phase": "final_answer", "content": []object{},
	}
	if reply.calls != nil {
		message["phase"] = "commentary"
	}
	begin(message)
	var text strings.Builder
	var blocks []object
	for delta := range reply.deltas {
		text.WriteString(delta)
		blocks = append(blocks, object{"type": "output_text", "text": delta})
		sendEvent(w, "response.output_text.delta", object{
			"item_id": message["id"], "output_index": len(output), "content_index": 0, "delta": delta,
		})
	}
	message["content"] = []object{{"type": "output_text", "text": text.String()}}
	if reply.blocks {
		message["content"] = blocks
	}
	finish(message)
	for _, call := range reply.calls {
		finish(responsesCall(call))
	}
	if request.Prompt() == compactionTrigger {
		finish(object{"type": "compaction", "encrypted_content": text.String()})
	}
	if reply.ending != Whole {
		details := object{"reason": responsesEndings[reply.ending]}
		sendEvent(w, "response.incomplete", object{
			"response": object{"id": id, "status": "incomplete", "incomplete_details": details},
		})
		return
	}
	usage := object{
		"input_tokens":          Usage.Input + Usage.CacheRead,
		"input_tokens_details":  object{"cached_tokens": Usage.CacheRead},
		"output_tokens":         Usage.Output,
		"output_tokens_details": object{"reasoning_tokens": 0},
		"total_tokens":          Usage.Input + Usage.CacheRead + Usage.Output,
	}
	sendEvent(w, "response.completed", object{
		"response": object{"id": id, "status": "completed", "output": output, "usage": usage},
	})
}

func responsesCall(tool call) object {
	item := object{"call_id": newID("call_"), "name": tool.name}
	if namespace, name, qualified := strings.Cut(tool.name, "/"); qualified {
		item["namespace"], item["name"] = namespace, name
	}
	if strings.HasPrefix(tool.input, "{") {
		item["type"], item["arguments"] = "function_call", tool.input
	} else {
		item["type"], item["input"] = "custom_tool_call", textOf([]byte(tool.input))
	}
	return item
}
