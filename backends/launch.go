package backends

import "github.com/turnpike/turnpike/turn"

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
	// History is set only for a driver with Traits.TakesHistory.
	History []turn.Message
	// Compact asks the CLI to compact its session, with Text as any instructions for that.
	Compact bool
}

// Result is a successful run.
type Result struct {
	// Text is optional, since the answer is what went to the Stream. Give the text of the CLI's closing record here:
	// whatever of it the Stream has not had is added.
	Text  string
	Usage turn.Usage
	// SessionID is empty if the backend kept no session.
	SessionID string
	// SessionFile is the path of a portable session's file. Set it only if the file holds the whole turn, which a full
	// disk can prevent. Without it the turn still succeeds, and the session is told about the turn when it next runs.
	SessionFile string
	// Carry is for a CLI that reports only the session's total usage. The driver puts that total here, gets it back
	// as Resume.Carry, and subtracts it to find the next turn's usage.
	Carry turn.Usage
}
