package codex

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/turn"
)

const shell = "shell"

// ownTools holds Codex's own tools, by the type of a call's item. The deny policy turns them all off.
var ownTools = map[string]turn.Tool{
	"commandExecution":    {Name: shell, SideEffects: true},
	"fileChange":          {Name: "apply_patch", SideEffects: true},
	"collabAgentToolCall": {Name: "agent", SideEffects: true},
	"webSearch":           {Name: "web_search"},
	"imageView":           {Name: "view_image"},
	"sleep":               {Name: "sleep"},
}

// harmlessCalls name the tools that change nothing, and that Codex may run without announcing an item.
var harmlessCalls = []string{
	"tool_search", "update_plan", "view_image", "curr_time",
	"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource",
}

var (
	// refusedCall matches the start of what Codex tells a model whose call it did not run. What a call itself prints
	// comes after a heading, so it cannot match.
	refusedCall = regexp.MustCompile(`^(?:unsupported (?:custom tool )?call|No execution environment|patch rejected|` +
		`(?:Command|Tool call) blocked by PreToolUse hook|` +
		`exec_command failed: CreateProcess \{ message: "Rejected\()`)
	// refusedInScript matches the output of a script that wanted a tool which it lacks.
	refusedInScript = regexp.MustCompile(`No execution environment|patch rejected|tools\.\w+ is not a function`)
	// commandRan matches the heading of a command's output.
	commandRan = regexp.MustCompile(`^Chunk ID: .*\nWall time: .*\nProcess (?:exited with code (\d+)|running)`)
)

// tools reports one turn's tool calls.
type tools struct {
	stream   *backends.Stream
	hasShell bool
	readOnly []string
	// listed counts, by id, the calls that Codex announced as items. Some providers give two calls the same id.
	listed map[string]int
	// searches holds the ids of the web searches that have started.
	searches []string
}

func newTools(setup backends.Setup, stream *backends.Stream) tools {
	return tools{
		stream:   stream,
		hasShell: clihome.HasTools(setup.Policy),
		readOnly: setup.ReadOnlyTools(restrictions.MCPToolName),
		listed:   map[string]int{},
	}
}

// report takes the item of a tool call. An item of an unknown type counts as a call that has side effects.
func (t *tools) report(item item, started bool) {
	tool, own := ownTools[item.Type]
	switch {
	case item.Type == "mcpToolCall":
		tool.Name = restrictions.MCPToolName(item.Server, item.Tool)
		tool.SideEffects = !slices.Contains(t.readOnly, tool.Name)
	case !own:
		tool = turn.Tool{Name: cmp.Or(item.Tool, item.Type, "unknown"), SideEffects: true}
	case item.Type == "webSearch" && started:
		t.searches = append(t.searches, item.ID)
	}
	tool.ID = item.ID
	tool.Status = turn.ToolStarted
	tool.Input = item.input()
	if _, open := t.stream.OpenTool(item.ID); !open {
		t.listed[item.ID]++
		t.stream.Tool(tool)
	}
	if !started {
		tool.Status = item.ending()
		t.stream.Tool(tool)
	}
	// Codex starts a patch's item before it decides whether to allow the patch.
	wentThrough := item.Status != "declined" && (item.Type != "fileChange" || tool.Status == turn.ToolCompleted)
	if own && wentThrough && !t.hasShell {
		t.stream.ToolIsOn(tool.Name)
	}
}

func (i item) input() string {
	var paths []string
	for _, change := range i.Changes {
		paths = append(paths, change.Path)
	}
	return cmp.Or(i.Command, strings.Join(paths, " "), string(i.Arguments))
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

// endSearches fails the open web searches. They run at the vendor, so one whose model call was cut never completes.
func (t *tools) endSearches() {
	for _, id := range t.searches {
		t.stream.EndTool(id, turn.ToolFailed)
	}
	t.searches = nil
}

// reportUnlisted reports the calls that only the session's file has. Codex sends no item for a call that it refuses,
// for a script, for input to a running command, or for a command that the sandbox stops within moments.
func (t *tools) reportUnlisted(calls []recordedCall) {
	for _, call := range calls {
		if t.listed[call.id] > 0 {
			t.listed[call.id]--
			continue
		}
		if slices.Contains(harmlessCalls, call.name) && !refusedCall.MatchString(call.output) {
			continue
		}
		tool := turn.Tool{ID: call.id, Name: call.name, Status: turn.ToolStarted, SideEffects: true, Input: call.input}
		ending := turn.ToolCompleted
		var ran []string
		if call.name == "exec_command" {
			tool.Name = shell
			ran = commandRan.FindStringSubmatch(call.output)
		}
		hadNoShell := !t.hasShell && ran == nil
		exitedWithError := ran != nil && ran[1] != "" && ran[1] != "0"
		switch {
		case refusedCall.MatchString(call.output), hadNoShell && refusedInScript.MatchString(call.output):
			tool.Name = call.name
			tool.SideEffects = false
			ending = turn.ToolDenied
		case hadNoShell:
			continue // It can have acted only through MCP calls, which have items.
		case exitedWithError:
			ending = turn.ToolFailed
		}
		t.stream.Tool(tool)
		// A call without an answer was cut off, and so stays started.
		if call.answered {
			t.stream.EndTool(call.id, ending)
		}
		if ran != nil && !t.hasShell {
			t.stream.ToolIsOn(shell)
		}
	}
}
