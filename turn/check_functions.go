package turn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

const maxToolNameBytes = 128

func checkToolName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if name == "" || len(name) > maxToolNameBytes || strings.Trim(name, allowed) != "" {
		return Refuse(CodeInvalid, "the tool name %.140q must be 1 to %d letters, digits, _, - and .",
			name, maxToolNameBytes)
	}
	return nil
}

func (r Request) checkTools() error {
	offered := make(map[string]bool, len(r.Tools))
	for _, tool := range r.Tools {
		if offered[tool.Name] {
			return Refuse(CodeInvalid, "two tools are named %q", tool.Name)
		}
		offered[tool.Name] = true
		if err := cmp.Or(checkToolName(tool.Name), tool.checkParameters()); err != nil {
			return err
		}
	}
	switch choice := r.ToolChoice; {
	case choice.Mode != "" && choice.Mode != ChoiceAuto && choice.Mode != ChoiceNone && choice.Mode != ChoiceRequired:
		return Refuse(CodeInvalid, `toolChoice %.40q is not "auto", "none", "required" or {"name": "a tool's name"}`,
			choice.Mode)
	case choice.Name != "" && !offered[choice.Name]:
		return Refuse(CodeInvalid, "toolChoice names %.140q, which is not among the request's tools", choice.Name)
	case choice.Forced() && len(r.Tools) == 0:
		return Refuse(CodeInvalid, "toolChoice requires a call, but the request has no tools")
	default:
		return nil
	}
}

func (f Function) checkParameters() error {
	if !isGiven(f.Parameters) {
		return nil
	}
	what := fmt.Sprintf("the parameters schema of tool %q", f.Name)
	if err := checkObject(what, f.Parameters); err != nil {
		return err
	}
	// A struct would also match "Type", which JSON Schema does not.
	var keywords map[string]json.RawMessage
	_ = json.Unmarshal(f.Parameters, &keywords) // It is an object.
	var kind string
	if stated, ok := keywords["type"]; ok && (json.Unmarshal(stated, &kind) != nil || kind != "object") {
		return Refuse(CodeInvalid, `%s has the type %.40s; arguments are an object, so use "object"`, what, stated)
	}
	return nil
}

// checkDialogue checks the history's messages, and that each result answers a call of the message before it. Without a
// history, the calls that the request's own results answer are in the store.
func (l Limits) checkDialogue(r Request) error {
	var open []string
	for index, message := range r.History {
		if err := l.checkMessage(message, open); err != nil {
			refusal := AsRefusal(err)
			return Refuse(refusal.Code, "history[%d]: %s", index, refusal.Message)
		}
		open = CallIDs(message.ToolCalls)
	}
	if len(r.History) == 0 && !r.Stateless {
		_, err := idSet("result", resultIDs(r.ToolResults))
		return err
	}
	return CheckResults(open, r.ToolResults)
}

// checkMessage checks a message of a history. open has the ids of the calls with which the message before it ended.
func (l Limits) checkMessage(m Message, open []string) error {
	switch {
	case m.Role != User && m.Role != Assistant:
		return Refuse(CodeInvalid, "it has the role %.40q; use %q or %q", m.Role, User, Assistant)
	case m.Role == User && len(m.ToolCalls) > 0:
		return Refuse(CodeInvalid, "only an assistant's message can have toolCalls")
	case m.Role == User:
		return cmp.Or(CheckResults(open, m.ToolResults), l.checkFiles(m.Files))
	case len(m.ToolResults)+len(m.Files) > 0:
		return Refuse(CodeInvalid, "only a user's message can have toolResults or files")
	case len(open) > 0:
		return Refuse(CodeInvalid, "the call %.140q in the message before has no result", open[0])
	}
	for _, call := range m.ToolCalls {
		if err := cmp.Or(checkToolName(call.Name), call.CheckArguments()); err != nil {
			return err
		}
	}
	_, err := idSet("call", CallIDs(m.ToolCalls))
	return err
}

// CheckArguments refuses arguments that are not a JSON object, or are too deep to be stored and read back.
func (c ToolCall) CheckArguments() error {
	return checkObject(fmt.Sprintf("the arguments value of call %.140q", c.ID), c.Arguments)
}

// CheckResults refuses results unless they answer each of the open calls, given by their ids, exactly once. It allows
// no results at all, since a new message in their place closes the calls.
func CheckResults(open []string, results []ToolResult) error {
	if len(results) == 0 {
		return nil
	}
	answered, err := idSet("result", resultIDs(results))
	if err != nil {
		return err
	}
	if len(open) == 0 {
		return Refuse(CodeInvalid, "there is a result for the call %.140q, but no call waits for one", results[0].ID)
	}
	waiting := make(map[string]bool, len(open))
	for _, id := range open {
		waiting[id] = true
	}
	for _, result := range results {
		if !waiting[result.ID] {
			return Refuse(CodeInvalid, "there is a result for the unknown call %.140q; the calls that wait are %.400s",
				result.ID, strings.Join(open, ", "))
		}
	}
	for _, id := range open {
		if !answered[id] {
			return Refuse(CodeInvalid, "the call %.140q has no result; send the results of all calls together", id)
		}
	}
	return nil
}

// idSet refuses an id that is empty or comes twice. what is the word for the things that have the ids.
func idSet(what string, ids []string) (map[string]bool, error) {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		if id == "" {
			return nil, Refuse(CodeInvalid, "a tool %s has no id", what)
		}
		if set[id] {
			return nil, Refuse(CodeInvalid, "two tool %ss have the id %.140q", what, id)
		}
		set[id] = true
	}
	return set, nil
}

// CallIDs returns the ids of calls, in their order.
func CallIDs(calls []ToolCall) (ids []string) {
	for _, call := range calls {
		ids = append(ids, call.ID)
	}
	return ids
}

func resultIDs(results []ToolResult) (ids []string) {
	for _, result := range results {
		ids = append(ids, result.ID)
	}
	return ids
}
