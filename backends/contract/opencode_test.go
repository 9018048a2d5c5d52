package contract

import (
	"fmt"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/opencode"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

var openCodeVendor = vendor{
	cli: realcli.OpenCode, backend: opencode.Backend(), otherModel: "mock/second", slashCommand: "/init",
	takesEffort: true, knowsReset: true, losesReason: true, startsSlowly: true,
	readFile: func(path string) string { return mockapi.Tool("read", fmt.Sprintf(`{"filePath": %q}`, path)) },
	writeFile: func(path, text string) string {
		return mockapi.Tool("write", fmt.Sprintf(`{"filePath": %q, "content": %q}`, path, text))
	},
	runShell: func(command string) string {
		return mockapi.Tool("bash", fmt.Sprintf(`{"command": %q, "description": "Run it"}`, command))
	},
	callBridge: openCodeBridge,
	useSkill:   func(name string) string { return openCodeBridge("read_skill", fmt.Sprintf(`{"name": %q}`, name)) },
}

func openCodeBridge(tool, input string) string {
	return mockapi.Tool(backends.BridgeName+"_"+tool, input)
}
