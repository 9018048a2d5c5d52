package codex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/codex/restrictions"
	"github.com/turnpike/turnpike/internal/lazyregexp"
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
	refusedCall = lazyregexp.New(`^(?:unsupported (?:custom tool )?call|No execution environment|patch rejected|` +
		`(?:Command|Tool call) blocked by PreToolUse hook|` +
		`exec_command failed: CreateProcess \{ message: "Rejected\()`)
	// refusedInScript matches the output of a script that wanted a tool which it lacks.
	refusedInScript = lazyregexp.New(`No execution environment|patch rejected|tools\.\w+ is not a function`)
	// commandRan matches the heading of a command's output.
	commandRan = lazyregexp.New(`^Chunk ID: .*\nWall time: .*\nProcess (?:exited with code (\d+)|running)`)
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

	hasFunctions bool
	// awaited is the id of the call of a caller's function that Codex has begun and has no result for, if any.
	awaited string
	// unasked holds the calls that have started, until Codex asks about them or they end.
	unasked map[string]item
	// unapproved holds the calls that were denied or still wait, each with what to say of it.
	unapproved map[string]string
	// recordedOutput, if set, looks up what the model was told of a call that has ended.
	recordedOutput func(id string) string
}

func newTools(setup backends.Setup, stream *backends.Stream) tools {
	return tools{
		stream:   stream,
		hasShell: clihome.HasTools(setup.Policy),
		readOnly: setup.ReadOnlyTools(restrictions.MCPToolName),
		listed:   map[string]int{},

		hasFunctions: len(setup.Functions) > 0,
		unasked:      map[string]item{},
		unapproved:   map[string]string{},
	}
}

// isCallers reports whether an item is the call of one of the caller's functions.
func (t *tools) isCallers(item item) bool {
	return t.hasFunctions && item.Type == "mcpToolCall" && item.Server == backends.CallerName
}

// report takes the item of a tool call. An item of an unknown type counts as a call that has side effects.
func (t *tools) report(item item, started bool) {
	if t.isCallers(item) {
		if started {
			t.awaited = item.ID
		} else if t.awaited == item.ID {
			t.awaited = ""
		}
		return
	}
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
	if started {
		t.unasked[item.ID] = item
	} else {
		tool.Status, tool.Output = t.outcome(item)
		t.stream.Tool(tool)
	}
	// Codex starts a patch's item before it decides whether to allow the patch.
	wentThrough := item.Status != "declined" && (item.Type != "fileChange" || tool.Status == turn.ToolCompleted)
	if own && wentThrough && !t.hasShell {
		t.stream.ToolIsOn(tool.Name)
	}
}

// outcome returns the status and the output of a call that has ended.
func (t *tools) outcome(item item) (turn.ToolStatus, string) {
	reason, denied := t.unapproved[item.ID]
	delete(t.unapproved, item.ID)
	delete(t.unasked, item.ID)
	if denied {
		return turn.ToolDenied, reason
	}
	status, output := item.ending(), item.output()
	// The item does not say why a patch failed, or what a command printed before the sandbox stopped it.
	if status != turn.ToolCompleted && output == "" && item.ExitCode == nil && t.recordedOutput != nil {
		output = withoutHeading(t.recordedOutput(item.ID))
	}
	return status, output
}

// endUnapproved denies the calls that Codex left open while they waited for an approval.
func (t *tools) endUnapproved() {
	for id, reason := range t.unapproved {
		if tool, open := t.stream.OpenTool(id); open {
			tool.Status, tool.Output = turn.ToolDenied, reason
			t.stream.Tool(tool)
		}
	}
}

// withoutHeading returns what a command or a patch printed, without the lines that Codex puts before it.
func withoutHeading(output string) string {
	if _, printed, found := strings.Cut(output, "\nOutput:\n"); found {
		return printed
	}
	return output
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
		isCallers := t.hasFunctions && call.namespace == callerNamespace
		if (isCallers || slices.Contains(harmlessCalls, call.name)) && !refusedCall().MatchString(call.output) {
			continue
		}
		tool := turn.Tool{ID: call.id, Name: call.name, Status: turn.ToolStarted, SideEffects: true, Input: call.input}
		ending := turn.ToolCompleted
		var ran []string
		if call.name == "exec_command" {
			tool.Name = shell
			ran = commandRan().FindStringSubmatch(call.output)
		}
		hadNoShell := !t.hasShell && ran == nil
		exitedWithError := ran != nil && ran[1] != "" && ran[1] != "0"
		switch {
		case refusedCall().MatchString(call.output), hadNoShell && refusedInScript().MatchString(call.output):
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
			tool.Status, tool.Output = ending, withoutHeading(call.output)
			t.stream.Tool(tool)
		}
		if ran != nil && !t.hasShell {
			t.stream.ToolIsOn(shell)
		}
	}
}
