package acp

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/realpath"
)

// Verdict is what becomes of a call that the agent asks about.
type Verdict int

// The verdicts. Ask leaves the call to Stream.Permit.
const (
	Reject Verdict = iota
	Allow
	Ask
)

// JudgeCall decides by a call's kind and paths. What it cannot tell to be allowed, it does not allow.
func JudgeCall(setup backends.Setup, call ToolCall) Verdict {
	reads, edits := slices.Contains(readingKinds, call.Kind), slices.Contains(editingKinds, call.Kind)
	_, _, isMCP := call.MCPTool(setup.MCP)
	inWorkspace, hidden := Place(setup, call)
	permitted := setup.Policy == backends.PolicyFull ||
		setup.Policy == backends.PolicyWorkspace && (reads || edits) && inWorkspace
	// A call of no known kind may be a command.
	needsNoApproval := reads || call.Kind == kindFetch || edits && setup.Ask != backends.AskAlways
	switch {
	case isMCP:
		return Allow
	case hidden:
		return Reject
	case permitted && (setup.Ask == backends.AskNever || needsNoApproval):
		return Allow
	case setup.Ask != backends.AskNever:
		return Ask
	}
	return Reject
}

// Place reports whether a call names paths and all are in the workspace, and whether any is among Setup.Hidden.
func Place(setup backends.Setup, call ToolCall) (inWorkspace, hidden bool) {
	var paths []string
	for _, location := range call.Locations {
		paths = append(paths, location.Path)
	}
	for _, path := range gjson.GetBytes(call.Content, "#.path").Array() {
		paths = append(paths, path.Str)
	}
	workspace := realpath.Of(setup.Workspace)
	inWorkspace = len(paths) > 0
	var targets []string
	for _, path := range paths {
		// An agent may resolve these to anywhere.
		if path == "" || strings.HasPrefix(path, "~") || strings.HasPrefix(path, "file:") {
			inWorkspace = false
		}
		if !filepath.IsAbs(path) {
			path = workspace + string(filepath.Separator) + path
		}
		// An agent may drop each ".." from the text before it follows links, or leave both to the system.
		targets = append(targets, realpath.Of(path), realpath.Of(filepath.Clean(path)))
	}
	for _, path := range targets {
		inside := realpath.Contains(workspace, path)
		inWorkspace = inWorkspace && inside
		hidden = hidden || slices.ContainsFunc(setup.Hidden, func(secret string) bool {
			secret = realpath.Of(secret)
			return realpath.Contains(secret, path) && (!inside || !realpath.Contains(secret, workspace))
		})
	}
	return inWorkspace, hidden
}

// HiddenInWorkspace reports whether any of Setup.Hidden lies below the workspace.
func HiddenInWorkspace(setup backends.Setup) bool {
	workspace := realpath.Of(setup.Workspace)
	return slices.ContainsFunc(setup.Hidden, func(secret string) bool {
		secret = realpath.Of(secret)
		return secret != workspace && realpath.Contains(workspace, secret)
	})
}
