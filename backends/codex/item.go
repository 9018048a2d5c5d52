package codex

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

// item is one step of a turn, such as a message or a tool call.
type item struct {
	Type, ID, Text, Status string
	Server, Tool, Command  string
	Path, Query            string
	Arguments, Action      json.RawMessage
	Changes                []change

	AggregatedOutput string
	ExitCode         *int
	Result, Results  json.RawMessage
	Error            struct{ Message string }
}

// change is what a patch does to one file. The Diff of a file that is added or deleted is just its text.
type change struct {
	Path, Diff string
	Kind       struct {
		Type     string
		MovePath string `json:"move_path"`
	}
}

func (c change) String() string {
	sign := map[string]string{"add": "+", "delete": "-"}[c.Kind.Type]
	var text strings.Builder
	text.WriteString(c.Path)
	if c.Kind.Type == "delete" {
		text.WriteString("\n(deleted)")
	}
	for line := range strings.Lines(c.Diff) {
		text.WriteString("\n" + sign + strings.TrimSuffix(line, "\n"))
	}
	return text.String()
}

// paths returns the files that a patch changes.
func (i item) paths() (paths []string) {
	for _, change := range i.Changes {
		paths = append(paths, change.Path)
		if change.Kind.MovePath != "" {
			paths = append(paths, change.Kind.MovePath)
		}
	}
	return paths
}

// unwrapShell splits a command line that runs a script in a shell. Any other line is its own script, with no program.
func unwrapShell(line string) (program, script string) {
	words, err := shellquote.Split(line)
	if err != nil || len(words) != 3 || words[1] != "-c" && words[1] != "-lc" {
		return "", line
	}
	return words[0], words[2]
}

func (i item) input() string {
	var changes []string
	for _, change := range i.Changes {
		changes = append(changes, change.String())
	}
	_, script := unwrapShell(i.Command)
	return cmp.Or(script, strings.Join(changes, "\n"), i.Path, i.Query, jsonText(i.Arguments), jsonText(i.Action))
}

func (i item) output() string {
	if len(i.Changes) > 0 && i.ending() == turn.ToolCompleted {
		return "Changed " + strings.Join(i.paths(), ", ")
	}
	result := gjson.ParseBytes(i.Result)
	return cmp.Or(i.AggregatedOutput, i.Error.Message, textOf(result.Get("content")),
		result.Get("structuredContent").String(), jsonText(i.Results))
}

// jsonText returns a value as it is written, and "" for null.
func jsonText(value json.RawMessage) string {
	if string(value) == "null" {
		return ""
	}
	return string(value)
}

// textOf returns the text of a tool's output, which is a string or a list of parts.
func textOf(output gjson.Result) string {
	if !output.IsArray() {
		return output.String()
	}
	var texts []string
	for _, text := range output.Get("#.text").Array() {
		texts = append(texts, text.Str)
	}
	return strings.Join(texts, "\n")
}

func (i item) ending() turn.ToolStatus {
	switch i.Status {
	case "declined":
		return turn.ToolDenied
	case "completed", "":
		return turn.ToolCompleted
	default:
		return turn.ToolFailed
	}
}
