package acpcli

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/acp"
)

// The protocol's kinds of call.
const (
	KindRead    = "read"
	KindSearch  = "search"
	KindEdit    = "edit"
	KindExecute = "execute"
	KindFetch   = "fetch"
	KindOther   = "other"
)

// Call is a tool call as the model made it. What an agent says of a call in the protocol changes from one update to the
// next, and may leave out arguments.
type Call struct {
	Name, Kind string
	Arguments  json.RawMessage
	// Paths are the files and folders that it works on.
	Paths []string
	// Change shows an edit.
	Change string
}

func (c Call) toolCall() acp.ToolCall {
	call := acp.ToolCall{Name: c.Name, Kind: cmp.Or(c.Kind, KindOther), RawInput: c.Arguments}
	for _, path := range c.Paths {
		call.Locations = append(call.Locations, acp.Location{Path: path})
	}
	return call
}

// Describe serves acp.Dialect.Describe.
func (c Call) Describe(setup backends.Setup) acp.Description {
	described := acp.DescribeCall(setup, c.toolCall())
	described.Input = cmp.Or(c.Change, described.Input, described.Name)
	return described
}

// Judge serves acp.Dialect.Judge.
func (c Call) Judge(setup backends.Setup) acp.Verdict {
	if c.Kind == KindSearch && setup.Policy != backends.PolicyFull && acp.HiddenInWorkspace(setup) {
		return acp.Reject // A search reads all that lies below its folder.
	}
	return acp.JudgeCall(setup, c.toolCall())
}

var patchedFile = regexp.MustCompile(`\*\*\*\s*(?:Add File|Update File|Delete File|Move to):([^\n]*)`)

// Patch returns the call of a tool that applies a patch in OpenAI's format.
func Patch(name, patch string) Call {
	call := Call{Name: name, Kind: KindEdit}
	for _, match := range patchedFile.FindAllStringSubmatch(patch, -1) {
		// JavaScript also trims a byte order mark.
		call.Paths = append(call.Paths, strings.TrimSpace(strings.ReplaceAll(match[1], "\ufeff", " ")))
	}
	call.Change = strings.Join(call.Paths, ", ") + "\n" + patch
	return call
}

// HasShell reports whether a setup lets the model run any command, with or without an approval.
func HasShell(setup backends.Setup) bool {
	return setup.Policy == backends.PolicyFull ||
		setup.Policy == backends.PolicyWorkspace && setup.Ask != backends.AskNever
}

// Extend serves as clidriver.CLI.Extend. Every file tool is judged by its paths, but nothing confines a shell.
func Extend(traits *backends.Traits) {
	traits.Asks = true
	traits.Hides = func(policy backends.Policy) bool { return policy != backends.PolicyFull }
}
