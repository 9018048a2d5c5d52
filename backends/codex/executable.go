package codex

import (
	"os/exec"
	"path/filepath"
	"runtime"
)

// npmTargets names each platform's npm package and the folder of its binary.
var npmTargets = map[string]struct{ pkg, triple string }{
	"linux/amd64":  {"codex-linux-x64", "x86_64-unknown-linux-musl"},
	"linux/arm64":  {"codex-linux-arm64", "aarch64-unknown-linux-musl"},
	"darwin/amd64": {"codex-darwin-x64", "x86_64-apple-darwin"},
	"darwin/arm64": {"codex-darwin-arm64", "aarch64-apple-darwin"},
}

// nativeBinary returns the program to run for a command. The command that npm installs is a Node script which only
// starts a native binary, so that binary is run directly.
func nativeBinary(command string) string {
	script, err := filepath.EvalSymlinks(command)
	if err != nil || filepath.Base(script) != "codex.js" {
		return command
	}
	root := filepath.Dir(filepath.Dir(script))
	target := npmTargets[runtime.GOOS+"/"+runtime.GOARCH]
	nested := filepath.Join(root, "node_modules", "@openai", target.pkg)
	beside := filepath.Join(root, "..", target.pkg)
	for _, pkg := range []string{nested, beside, root} {
		if native, err := exec.LookPath(filepath.Join(pkg, "vendor", target.triple, "bin", "codex")); err == nil {
			return native
		}
	}
	return command
}
