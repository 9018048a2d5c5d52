package contract

import (
	"fmt"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/gemini"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

var geminiVendor = vendor{
	cli: realcli.Gemini, backend: gemini.Backend(), otherModel: "gemini-2.5-flash", slashCommand: "/init",
	losesReason: true,
	readFile:    func(path string) string { return mockapi.Tool("read_file", fmt.Sprintf(`{"file_path": %q}`, path)) },
	writeFile: func(path, text string) string {
		return mockapi.Tool("write_file", fmt.Sprintf(`{"file_path": %q, "content": %q}`, path, text))
	},
	runShell: func(command string) string {
		return mockapi.Tool("run_shell_command", fmt.Sprintf(`{"command": %q}`, command))
	},
	callBridge: geminiBridge,
	useSkill:   func(name string) string { return geminiBridge("read_skill", fmt.Sprintf(`{"name": %q}`, name)) },
}

func geminiBridge(tool, input string) string {
	return mockapi.Tool("mcp_"+backends.BridgeName+"_"+tool, input)
}
