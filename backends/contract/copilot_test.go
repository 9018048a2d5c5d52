package contract

import (
	"fmt"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/copilot"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

var copilotVendor = vendor{
	cli: realcli.Copilot, backend: copilot.Backend(), otherModel: "gpt-5.4", slashCommand: "/usage",
	takesEffort: true, startsSlowly: true, stopsAtDenial: true,
	readFile: func(path string) string { return mockapi.Tool("view", fmt.Sprintf(`{"path": %q}`, path)) },
	writeFile: func(path, text string) string {
		return mockapi.Tool("create", fmt.Sprintf(`{"path": %q, "file_text": %q}`, path, text))
	},
	runShell: func(command string) string {
		return mockapi.Tool("bash", fmt.Sprintf(`{"command": %q, "description": "Run", "initial_wait": 120}`, command))
	},
	callBridge: copilotBridge,
	useSkill:   func(name string) string { return copilotBridge("read_skill", fmt.Sprintf(`{"name": %q}`, name)) },
}

func copilotBridge(tool, input string) string {
	return mockapi.Tool(backends.BridgeName+"-"+tool, input)
}
