package codex

import (
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/turnpike/turnpike/backends"
)

// npmTargets names each platform's npm package and the folder of its binary.
var npmTargets = map[string]struct{ pkg, triple string }{
	"linux/amd64":  {"codex-linux-x64", "x86_64-unknown-linux-musl"},
	"linux/arm64":  {"codex-linux-arm64", "aarch64-unknown-linux-musl"},
	"darwin/amd64": {"codex-darwin-x64", "x86_64-apple-darwin"},
	"darwin/arm64": {"codex-darwin-arm64", "aarch64-apple-darwin"},
}

// executable finds the command. npm's is a Node script that only starts the native binary, which is run instead.
func (d driver) executable(host backends.Host) (string, error) {
	path, err := d.config.LookPath(providerID, host.Env)
	if err != nil {
		return "", err
	}
	if script, err := filepath.EvalSymlinks(path); err == nil && filepath.Base(script) == "codex.js" {
		root, target := filepath.Dir(filepath.Dir(script)), npmTargets[runtime.GOOS+"/"+runtime.GOARCH]
		for _, pkg := range []string{filepath.Join(root, "node_modules", "@openai", target.pkg), filepath.Join(root, "..", target.pkg), root} {
			if native, err := exec.LookPath(filepath.Join(pkg, "vendor", target.triple, "bin", "codex")); err == nil {
				return native, nil
			}
		}
	}
	return path, nil
}
