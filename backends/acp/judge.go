package acp

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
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
	workspace := realPath(setup.Workspace)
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
		targets = append(targets, realPath(path), realPath(filepath.Clean(path)))
	}
	for _, path := range targets {
		inside := holds(workspace, path)
		inWorkspace = inWorkspace && inside
		hidden = hidden || slices.ContainsFunc(setup.Hidden, func(secret string) bool {
			secret = realPath(secret)
			return holds(secret, path) && (!inside || !holds(secret, workspace))
		})
	}
	return inWorkspace, hidden
}

// HiddenInWorkspace reports whether any of Setup.Hidden lies below the workspace.
func HiddenInWorkspace(setup backends.Setup) bool {
	workspace := realPath(setup.Workspace)
	return slices.ContainsFunc(setup.Hidden, func(secret string) bool {
		secret = realPath(secret)
		return secret != workspace && holds(workspace, secret)
	})
}

// holds reports whether a path is a folder or lies in it. Both must be clean and absolute.
func holds(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsAbs(folder) && filepath.IsLocal(relative)
}

// realPath follows the links of a path whose end may not exist yet. It returns "" if it cannot tell where that leads.
func realPath(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	folder, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
	// What exists and still cannot be resolved is a link to nowhere.
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) || folder == "" || name == ".." {
		return ""
	}
	if folder = realPath(folder); folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}
