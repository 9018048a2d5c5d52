package mockapi

import (
	"encoding/json"
	"net/http"
	"strings"
)

var geminiRefusals = map[Failure]refusal{
	Auth: {status: 401, kind: "UNAUTHENTICATED", message: "Request had invalid authentication credentials."},
	Billing: {
		status: 403, kind: "PERMISSION_DENIED", message: "This API method requires billing to be enabled.",
	},
	RateLimit: {
		status: 429, kind: "RESOURCE_EXHAUSTED", message: "Resource has been exhausted (e.g. check quota).",
	},
	Quota:       {status: 429, kind: "RESOURCE_EXHAUSTED", message: "You exceeded your current quota."},
	Overloaded:  {status: 503, kind: "UNAVAILABLE", message: "The model is overloaded. Please try again later."},
	ServerError: {status: 500, kind: "INTERNAL", message: "An internal error has occurred."},
	ModelNotFound: {
		status: 404, kind: "NOT_FOUND", message: "models/no-such-model is not found for API version v1beta.",
	},
	ContextOverflow: {
		status: 400, kind: "INVALID_ARGUMENT",
		message: "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
	},
}

var geminiEndings = map[Ending]string{Whole: "STOP", Length: "MAX_TOKENS", Filtered: "SAFETY"}

type geminiWire struct{}

type geminiContent struct {
	Role  string
	Parts []struct {
		Text                           string
		InlineData                     *struct{ Data string }
		FunctionCall, FunctionResponse *struct {
			ID, Name       string
			Args, Response json.RawMessage
		}
	}
}

func (s *Server) routeGemini(routes *http.ServeMux) {
	generate := s.model(Gemini, geminiWire{})
	routes.HandleFunc("POST /v1beta/models/{call}", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.PathValue("call"), ":countTokens") {
			sendJSON(w, http.StatusOK, object{"totalTokens": Usage.Input})
			return
		}
		generate(w, r)
	})
}

func (geminiWire) parse(r *http.Request, request *Request) error {
	var body struct {
		SystemInstruction geminiContent
		Contents          []geminiContent
		Tools             []struct{ FunctionDeclarations []struct{ Name string } }
		GenerationConfig  struct {
			ThinkingConfig struct{ ThinkingLevel string }
		}
	}
	if err := json.Unmarshal(request.Body, &body); err != nil {
		return err
	}
	model, method, _ := strings.Cut(r.PathValue("call"), ":")
	request.Model, request.Stream = model, method == "streamGenerateContent"
	request.Effort = strings.ToLower(body.GenerationConfig.ThinkingConfig.ThinkingLevel)
	for _, part := range body.SystemInstruction.Parts {
		request.addSystem(part.Text)
	}
	for _, tool := range body.Tools {
		for _, function := range tool.FunctionDeclarations {
			request.Tools = append(request.Tools, function.Name)
		}
	}
	for _, content := range body.Contents {
		content.record(request)
	}
	return nil
}

func (c geminiContent) record(request *Request) {
	for _, part := range c.Parts {
		switch {
		case part.InlineData != nil:
			request.addMedia(part.InlineData.Data)
		case part.FunctionResponse != nil:
			request.addResult(part.FunctionResponse.ID, string(part.FunctionResponse.Response))
		case part.FunctionCall != nil:
			call := part.FunctionCall
			request.Calls = append(request.Calls, PastCall{ID: call.ID, Name: call.Name, Arguments: string(call.Args)})
		case c.Role != "model":
			// The driver puts a word joiner, as a part of its own, before a text that looks like a command.
			request.addUser(part.Text, "<session_context>", "<environment_context>", "\u2060")
		case part.Text != "":
			request.AssistantTexts = append(request.AssistantTexts, part.Text)
		}
	}
}

func (geminiWire) refuse(w http.ResponseWriter, failure Failure) {
	refused := refusalOf(geminiRefusals, failure)
	problem := object{"code": refused.status, "status": refused.kind, "message": refused.message}
	if failure == Quota {
		problem["details"] = []object{{
			"@type":      "type.googleapis.com/google.rpc.QuotaFailure",
			"violations": []object{{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}},
		}}
	}
	sendJSON(w, refused.status, object{"error": problem})
}

func (geminiWire) answer(w http.ResponseWriter, request Request, reply reply) {
	var closing []object
	if request.Stream {
		send := func(part object) { sendEvent(w, "", object{"candidates": []object{geminiCandidate(part)}}) }
		if reply.thinking != "" {
			send(object{"text": reply.thinking, "thought": true})
		}
		for text := range reply.deltas {
			send(object{"text": text})
		}
		closing = append(closing, object{"text": ""})
	} else {
		closing = append(closing, object{"text": reply.text()})
	}
	for _, call := range reply.calls {
		function := object{"name": call.name, "args": json.RawMessage(call.input)}
		closing = append(closing, object{"functionCall": function, "thoughtSignature": "bW9jaw=="})
	}

	candidate := geminiCandidate(closing...)
	candidate["finishReason"] = geminiEndings[reply.ending]
	last := object{"candidates": []object{candidate}, "usageMetadata": object{
		"promptTokenCount": Usage.Input + Usage.CacheRead, "cachedContentTokenCount": Usage.CacheRead,
		"candidatesTokenCount": Usage.Output, "totalTokenCount": Usage.Input + Usage.CacheRead + Usage.Output,
	}}
	if request.Stream {
		sendEvent(w, "", last)
	} else {
		sendJSON(w, http.StatusOK, last)
	}
}

func geminiCandidate(parts ...object) object {
	return object{"index": 0, "content": object{"role": "model", "parts": parts}}
}
