package acp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/clip"
)

// Description is a tool call in Turnpike's terms.
type Description struct {
	// Name, Input and Command are as in backends.Action.
	Name, Input, Command string
	// Harmless says that the call changes nothing.
	Harmless bool
}

// The kinds of call, by what they do. That of a subagent is "think", so it is in no list.
var (
	readingKinds = []string{"read", "search"}
	editingKinds = []string{"edit", "delete", "move"}
)

const (
	kindExecute = "execute"
	kindFetch   = "fetch"
)

// plainShellKeys are the arguments of a shell call that do not change what its command does.
var plainShellKeys = []string{"command", "description", "timeout"}

// DescribeCall describes a call by the fields that the protocol defines.
func DescribeCall(setup backends.Setup, call ToolCall) Description {
	const longestName = 80
	arguments := gjson.ParseBytes(call.RawInput)
	described := Description{
		Name: cmp.Or(call.Name, call.Kind), Input: call.Diffs(),
		Harmless: slices.Contains(readingKinds, call.Kind) || call.Kind == kindFetch,
	}
	if described.Name == "" || described.Name == "other" {
		described.Name = cmp.Or(clip.Text(call.Title, longestName), "tool")
	}
	if server, tool, found := call.MCPTool(setup.MCP); found {
		described.Harmless = slices.Contains(server.Tools, backends.BridgeTool{Name: tool, ReadOnly: true})
	}
	isPlain := call.Kind == kindExecute
	for key := range arguments.Map() {
		isPlain = isPlain && slices.Contains(plainShellKeys, key)
	}
	if isPlain {
		described.Command = arguments.Get("command").Str
	}
	switch {
	case described.Command != "":
		described.Input = described.Command
	case described.Input != "":
	case len(arguments.Map()) > 0:
		described.Input = arguments.Raw
	case len(call.Locations) > 0 && call.Kind != kindExecute:
		described.Input = call.Locations[0].Path
	default:
		described.Input = call.Title
	}
	return described
}

// Diffs returns the path of each file that the call changes, with the change on the lines below.
func (c ToolCall) Diffs() string {
	var diffs []string
	for _, item := range gjson.ParseBytes(c.Content).Array() {
		if item.Get("type").Str == "diff" {
			diffs = append(diffs, Diff(item.Get("path").Str, item.Get("oldText").Str, item.Get("newText").Str))
		}
	}
	return strings.Join(diffs, "\n")
}

// Diff returns a path, and below it one hunk from the first line that differs to the last.
func Diff(path, before, after string) string {
	removed, added := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	first := 1
	for len(removed) > 0 && len(added) > 0 && removed[0] == added[0] {
		removed, added, first = removed[1:], added[1:], first+1
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	diff := fmt.Appendf(nil, "%s\n@@ -%d,%d +%[2]d,%[4]d @@", path, first, len(removed), len(added))
	for _, line := range removed {
		diff = append(append(diff, "\n-"...), strings.TrimSuffix(line, "\n")...)
	}
	for _, line := range added {
		diff = append(append(diff, "\n+"...), strings.TrimSuffix(line, "\n")...)
	}
	return string(diff)
}

// output returns the texts of a call that has ended, or else its raw output.
func (c ToolCall) output() string {
	var texts []string
	for _, item := range gjson.ParseBytes(c.Content).Array() {
		if text := item.Get("content.text").Str; text != "" {
			texts = append(texts, text)
		}
	}
	return cmp.Or(strings.Join(texts, "\n"), gjson.ParseBytes(c.RawOutput).String())
}
