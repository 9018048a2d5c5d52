package copilot

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
)

// readCall reads the event with which a call starts.
func readCall(data gjson.Result) acpcli.Call {
	arguments := data.Get("arguments")
	call := acpcli.Call{Name: data.Get("toolName").Str, Arguments: json.RawMessage(arguments.Raw)}
	file := arguments.Get("path").Str
	switch call.Name {
	case "bash":
		call.Kind, call.Arguments = acpcli.KindExecute, withoutTiming(arguments)
	case "web_fetch":
		call.Kind = acpcli.KindFetch
	case "view", "read_bash", "list_bash":
		call.Kind, call.Paths = acpcli.KindRead, texts(arguments.Get("path"))
	case "grep", "rg", "glob":
		call.Kind = acpcli.KindSearch
		call.Paths = append(texts(arguments.Get("paths")), texts(arguments.Get("path"))...)
	case "create":
		call.Kind, call.Paths = acpcli.KindEdit, []string{file}
		call.Change = acp.Diff(file, "", arguments.Get("file_text").Str)
	case "edit":
		call.Kind, call.Paths = acpcli.KindEdit, []string{file}
		call.Change = acp.Diff(file, arguments.Get("old_str").Str, arguments.Get("new_str").Str)
	case "apply_patch":
		return acpcli.Patch(call.Name, cmp.Or(arguments.Str, arguments.Get("input").Str, arguments.Get("patch").Str))
	}
	return call
}

// withoutTiming drops the arguments of a shell call that only say how long Copilot waits for it.
func withoutTiming(arguments gjson.Result) json.RawMessage {
	kept := map[string]json.RawMessage{}
	for key, value := range arguments.Map() {
		if key != "initial_wait" && (key != "mode" || value.Str != "sync") {
			kept[key] = json.RawMessage(value.Raw)
		}
	}
	encoded, _ := json.Marshal(kept) // Each value is JSON already.
	return encoded
}

func (r *run) describe(reported acp.ToolCall) acp.Description {
	if call, known := r.calls[reported.ID]; known {
		return call.Describe(r.setup)
	}
	return acp.DescribeCall(r.setup, reported)
}

func (r *run) judge(asked acp.ToolCall) acp.Verdict {
	call, known := r.calls[asked.ID]
	if call.Kind != acpcli.KindExecute {
		call.Paths = slices.Clone(call.Paths)
		for _, location := range asked.Locations {
			call.Paths = append(call.Paths, location.Path)
		}
	}
	// To Copilot a relative path lies in its own folder, where a file could add a hook.
	if !known || slices.ContainsFunc(call.Paths, func(path string) bool { return !filepath.IsAbs(path) }) {
		return acp.Reject
	}
	if call.Kind == acpcli.KindExecute || call.Kind == acpcli.KindFetch {
		arguments := gjson.ParseBytes(call.Arguments)
		text := strings.ToLower(arguments.Get("command").Str + arguments.Get("url").Str)
		if slices.ContainsFunc(r.deniedHosts, func(host string) bool { return strings.Contains(text, host) }) {
			return acp.Reject
		}
	}
	return call.Judge(r.setup)
}

// denied reports whether a call failed since the model lacks the tool, or since a rule of Copilot's forbids the call.
func denied(call acp.ToolCall) bool {
	output := gjson.ParseBytes(call.RawOutput)
	return output.Get("code").Str == "denied" || strings.HasSuffix(output.Get("message").Str, "' does not exist.")
}
