package opencode

import (
	"bytes"
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
	"github.com/turnpike/turnpike/backends/internal/acpcli"
)

// pluginQuestion is how the id of a question starts that the plugin asks. OpenCode's own have numbers.
var pluginQuestion = []byte(`"turnpike-`)

type toolCall struct {
	acpcli.Call
	// ruled says that the latest question comes from an "ask" rule of OpenCode's.
	ruled bool
}

func (r *run) noteQuestion(event acp.Event) {
	if bytes.HasPrefix(event.Message.ID, pluginQuestion) {
		r.calls[event.Call.ID] = &toolCall{Call: readCall(event.Call)}
	} else if call := r.calls[event.Call.ID]; call != nil {
		call.ruled = true
	}
}

// readCall reads the plugin's account of a call.
func readCall(asked acp.ToolCall) acpcli.Call {
	arguments := gjson.ParseBytes(asked.RawInput).Map()
	call := acpcli.Call{Name: asked.Name, Arguments: asked.RawInput}
	file := arguments["filePath"].Str
	switch call.Name {
	case "bash":
		call.Kind = acpcli.KindExecute
	case "webfetch", "websearch", "codesearch":
		call.Kind = acpcli.KindFetch
	case "read":
		call.Kind, call.Paths = acpcli.KindRead, []string{file}
	case "glob", "grep", "list":
		call.Kind, call.Paths = acpcli.KindSearch, []string{cmp.Or(arguments["path"].Str, ".")}
	case "write":
		call.Kind, call.Paths = acpcli.KindEdit, []string{file}
		call.Change = acp.Diff(file, "", arguments["content"].Str)
	case "edit":
		call.Kind, call.Paths = acpcli.KindEdit, []string{file}
		call.Change = acp.Diff(file, arguments["oldString"].Str, arguments["newString"].Str)
		if arguments["replaceAll"].Bool() {
			call.Change += "\n(at every place where it occurs)"
		}
	case "apply_patch":
		return acpcli.Patch(call.Name, arguments["patchText"].Str)
	case "invalid":
		// OpenCode puts this tool in the place of one that the model does not have, or has called wrongly.
		call.Name, call.Kind = cmp.Or(arguments["tool"].Str, call.Name), kindInvalid
	}
	return call
}

const kindInvalid = "invalid"

// isConfig reports whether a path is part of a project's config, through which an edit could run code or drop a rule.
func isConfig(path string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(filepath.Clean(path)), "/"), func(name string) bool {
		return name == ".opencode" || name == "opencode.json" || name == "opencode.jsonc"
	})
}

func (r *run) describe(reported acp.ToolCall) acp.Description {
	call := r.calls[reported.ID]
	if call == nil {
		return acp.DescribeCall(r.setup, reported)
	}
	described := call.Describe(r.setup)
	if call.ruled {
		described.Command = "" // The allow list does not answer for the user's own rule.
	}
	return described
}

func (r *run) judge(reported acp.ToolCall) acp.Verdict {
	switch call := r.calls[reported.ID]; {
	case call == nil || call.Kind == kindInvalid || call.ruled && r.setup.Ask == backends.AskNever:
		return acp.Reject
	case call.ruled:
		return acp.Ask
	case call.Kind == acpcli.KindEdit && r.setup.Policy != backends.PolicyFull &&
		slices.ContainsFunc(call.Paths, isConfig):
		return acp.Reject
	default:
		return call.Judge(r.setup)
	}
}
