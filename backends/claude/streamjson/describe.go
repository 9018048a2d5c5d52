package streamjson

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// subjects are the arguments that say most about a call of a built-in tool.
var subjects = []string{"command", "file_path", "notebook_path"}

// remarks are the arguments of a command that do not change what it does.
var remarks = []string{"description", "timeout"}

// DescribeInput returns a built-in tool's command or path. Any other arguments follow on the next line, and then the
// diff of an edit. For a tool with neither, it returns the arguments on one line.
func DescribeInput(tool string, input json.RawMessage) string {
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(input, &arguments) // Arguments of another shape are shown whole.
	take := func(name string) string {
		value := gjson.ParseBytes(arguments[name])
		if value.Type == gjson.String {
			delete(arguments, name)
		}
		return value.Str
	}
	at := slices.IndexFunc(subjects, func(name string) bool { return gjson.ParseBytes(arguments[name]).Str != "" })
	if at < 0 || strings.HasPrefix(tool, "mcp__") {
		return gjson.GetBytes(input, "@ugly").Raw
	}
	subject := take(subjects[at])
	diff := marked("-", take("old_string")) + marked("+", take("new_string")+take("content")+take("new_source"))
	for name, value := range arguments {
		if slices.Contains(remarks, name) || string(value) == "false" {
			delete(arguments, name)
		}
	}
	if len(arguments) > 0 {
		others, _ := json.Marshal(arguments) // They have just been decoded.
		subject += "\n" + string(others)
	}
	return subject + diff
}

// marked starts a new line with the mark for each line of a text.
func marked(mark, text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		lines.WriteString("\n" + mark + strings.TrimSuffix(line, "\n"))
	}
	return lines.String()
}

// describeOutput returns the text of a tool's result, which is a string or a list of blocks.
func describeOutput(content json.RawMessage) string {
	var parts []string
	for _, block := range gjson.ParseBytes(content).Array() {
		switch kind := block.Get("type").Str; {
		case block.Type == gjson.String:
			parts = append(parts, block.Str)
		case kind == "text":
			parts = append(parts, block.Get("text").Str)
		case kind == "tool_reference":
			parts = append(parts, block.Get("tool_name").Str)
		default:
			parts = append(parts, "("+kind+")")
		}
	}
	return strings.Join(parts, "\n")
}
