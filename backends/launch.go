package backends

import (
	"encoding/json"

	"github.com/turnpike/turnpike/turn"
)

// Launch is what Driver.Start is given. Only the Setup can change later, through Process.Adapt.
type Launch struct {
	Host Host
	// Dir is an empty folder for this process alone. All in it is removed after Close.
	Dir string
	// Token is the process's secret for the bridge, which is the worker's own MCP server. The child also gets it in
	// the variable TokenVariable.
	Token string
	Setup Setup
	// Resume is nil for a new session.
	Resume *Resume
}

// Some CLIs read files only in their workspace, so a process may keep one folder outside Launch.Dir. Its name must
// start with LeftoverPrefix, and Launch.Dir must hold a symbolic link to it named LeftoverLink. If the worker is
// killed, the next worker follows that link and removes the folder.
const (
	LeftoverPrefix = ".turnpike-images-"
	LeftoverLink   = "images"
)

// TokenVariable holds Launch.Token in the environment of a CLI that is given the bridge.
const TokenVariable = "OPENCLAW_MCP_TOKEN" //nolint:gosec // A variable's name, not its value.

// Resume names the session to continue.
type Resume struct {
	ID string
	// File is a verified copy of a portable session's file. The driver copies it to where its CLI looks, and
	// never changes it.
	File string
	// Name is the base name that the file had where it was written. It comes from the store, so check it before
	// using it in a path.
	Name string
	// Carry is the Result.Carry of the session's last turn.
	Carry turn.Usage
	// SystemChanged says that Setup.System differs from that of the session's last turn.
	SystemChanged bool
}

// Setup is everything about a turn but its prompt. A process keeps serving turns while this stays equal.
type Setup struct {
	// Model is the part after the provider, with modelAliases applied.
	Model string
	Think turn.Think
	// System is the whole assembled system prompt.
	System    string
	Workspace string
	Policy    Policy
	Skills    []Skill
	// MCP lists the servers to offer the model, by name in ascending order. With bundleMcp off it is empty.
	MCP []MCPServer
	// Env holds NAME=value pairs for the child, from skills.
	Env []string
	// Ask says which tool calls the driver must put to Stream.Permit before they run.
	Ask Ask
	// Hidden lists the absolute paths of files and folders that the model's tools must neither read nor write. The
	// workspace, and what the CLI needs of its own Launch.Dir, stay open even if they lie in one of them.
	Hidden []string

	Options
}

// Options is the part of a Setup that comes from the caller. A driver gets only what its Traits say that it takes.
type Options struct {
	// Functions are the caller's tools. Each has Parameters, and a name that fits Traits.FunctionNames.
	Functions []turn.Function
	Choice    turn.ToolChoice
	// Schema is the JSON Schema that the answer's last message must fit.
	Schema json.RawMessage
	// Stop is applied by the Stream, so a driver need not pass it on.
	Stop      []string
	MaxTokens int
	Sampling  turn.Sampling
}

// Policy is what the model's own tools may do.
type Policy string

// The policies, from tools.exec.
const (
	// PolicyDeny allows no shell, file or web tool.
	PolicyDeny Policy = "deny"
	// PolicyWorkspace allows edits in the workspace.
	PolicyWorkspace Policy = "allowlist"
	// PolicyFull allows everything, unasked.
	PolicyFull Policy = "full"
)

// Skill is a folder with a SKILL.md, whose requirements this host meets.
type Skill struct {
	Name        string
	Description string
	Dir         string
	// Text is SKILL.md as it was checked. Use it and not the file, which a model may have edited since.
	Text string
}

// Prompt is what one turn says to the model.
type Prompt struct {
	// Text must reach the model as text, even if it looks like a flag or a slash command.
	Text   string
	Images []turn.Image
	// Files holds only PDFs, since text files are part of Text.
	Files []turn.File
	// Results answers each call with which the session, or the History, ends. They go to the model as native tool
	// results, ahead of Text, which may then be empty.
	Results []CallResult
	// History is set only for a driver with Traits.TakesHistory. Each of its calls has a result in the next message or
	// in Results, and each of its files is a PDF.
	History []turn.Message
	// Compact asks the CLI to compact its session, with Text as any instructions for that. The session then has no
	// open calls.
	Compact bool
}

// Result is a successful run.
type Result struct {
	// Text is optional, since the answer is what went to the Stream. Give the text of the CLI's closing record here:
	// whatever of it the Stream has not had is added.
	Text  string
	Usage turn.Usage
	// Calls is the whole batch of calls of Setup.Functions at which the run ended, each with a unique ID and with its
	// name as in the setup. Do not give them to Stream.Tool.
	Calls []turn.ToolCall
	// Stop is set if the model itself stopped at Setup.MaxTokens, or at one of Setup.Stop, which StopText then is.
	Stop     turn.StopReason
	StopText string
	// SessionID is empty if the backend kept no session.
	SessionID string
	// SessionFile is the path of a portable session's file. Set it only if the file holds the whole turn, which a full
	// disk can prevent. Without it the turn still succeeds, and the session is told about the turn when it next runs.
	SessionFile string
	// SessionBytes, if not 0, says that only this much of the file belongs to the session. A driver that ends a run at
	// Calls leaves out this way what its CLI wrote when it was interrupted.
	SessionBytes int64
	// Carry is for a CLI that reports only the session's total usage. The driver puts that total here, gets it back
	// as Resume.Carry, and subtracts it to find the next turn's usage.
	Carry turn.Usage
}
