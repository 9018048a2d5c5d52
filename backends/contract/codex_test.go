package contract

import (
	"fmt"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/codex"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
)

var codexVendor = vendor{
	cli: realcli.Codex, backend: codex.Backend(), otherModel: "gpt-5.4", takesEffort: true, knowsReset: true,
	slashCommand: "/init",
	readFile:     func(path string) string { return codexShell("cat " + path) },
	writeFile:    func(path, text string) string { return codexShell("echo '" + text + "' > " + path) },
	patchFile:    codexPatch,
	runShell:     codexShell,
	callBridge:   codexBridge,
	useSkill:     func(name string) string { return codexBridge("read_skill", fmt.Sprintf(`{"name": %q}`, name)) },
}

func codexShell(command string) string {
	return mockapi.Tool("exec_command", fmt.Sprintf(`{"cmd": %q}`, command))
}

func codexPatch(path, text string) string {
	patch := "*** Begin Patch\n*** Add File: " + path + "\n+" + text + "\n*** End Patch"
	return mockapi.Tool("apply_patch", fmt.Sprintf("%q", patch))
}

func codexBridge(tool, input string) string {
	return mockapi.Tool("mcp__"+backends.BridgeName+"/"+tool, input)
}
