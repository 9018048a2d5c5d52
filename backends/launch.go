package backends

import "github.com/turnpike/turnpike/turn"

// Launch is what is fixed for the life of a process.
type Launch struct {
	Host Host
	// Dir is an empty folder for this process alone. All in it is removed after Close.
	Dir string
	// Token is the process's secret for the bridge. The child also gets it as TokenVariable.
	Token string
	Setup Setup
	// Resume is nil for a new session.
	Resume *Resume
}

// A process may keep one folder outside Launch.Dir, under a name that starts with LeftoverPrefix, and link to it from
// Launch.Dir as LeftoverLink. If its worker is killed, the next worker removes that folder.
const (
	LeftoverPrefix = ".turnpike-images-"
	LeftoverLink   = "images"
)

// TokenVariable holds Launch.Token in the environment of a CLI that is given the bridge.
const TokenVariable = "OPENCLAW_MCP_TOKEN" //nolint:gosec // A variable's name, not its value.

// Resume names the session to continue.
type Resume struct {
	ID string
	// File is a verified copy of a portable session's file. The driver copies it to where its CLI looks, and never changes it.
	File string
	// Name is the base name that the file had where it was written. It comes from the store: validate it.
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

// Skill is an eligible SKILL.md folder.
type Skill struct {
	Name        string
	Description string
	Dir         string
	// Text is SKILL.md as it was checked. Use it and not the file, which a model may have edited since.
	Text string
}

// Prompt is what one turn says to the model.
type Prompt struct {
	// Text reaches the model as text, whatever it looks like.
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
	// SessionFile is the path of a portable session's file, and is set only if that holds the whole turn, which it may
	// not when the disk is full. Without it the answer stands, and the session is told of the turn when it next runs.
	SessionFile string
	// Carry is the session's running total, from a CLI that reports no other usage. Store it for Resume.Carry.
	Carry turn.Usage
}
