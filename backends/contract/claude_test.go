package contract

import (
	"fmt"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

var claudeVendor = vendor{
	cli: realcli.Claude, backend: claude.Backend(), otherModel: "claude-sonnet-4-6", takesEffort: true,
	knowsReset: true, slashCommand: "/clear",
	readFile: func(path string) string { return mockapi.Tool("Read", fmt.Sprintf(`{"file_path": %q}`, path)) },
	writeFile: func(path, text string) string {
		return mockapi.Tool("Write", fmt.Sprintf(`{"file_path": %q, "content": %q}`, path, text))
	},
	runShell:   func(command string) string { return mockapi.Tool("Bash", fmt.Sprintf(`{"command": %q}`, command)) },
	callBridge: func(tool, input string) string { return mockapi.Tool("mcp__"+backends.BridgeName+"__"+tool, input) },
	useSkill:   func(name string) string { return mockapi.Tool("Skill", fmt.Sprintf(`{"skill": %q}`, name)) },
}
