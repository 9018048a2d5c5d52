package generic

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// geminiScript notes the API's finish reason, because Gemini CLI reports an answer that was cut off as a success.
//
//go:embed gemini.cjs
var geminiScript []byte

// watchGemini has Node load geminiScript, if the CLI is Gemini.
func (r *cliRun) watchGemini() error {
	if r.backend.MCP != backends.MCPGeminiSettings && filepath.Base(r.config.Command) != "gemini" {
		return nil
	}
	path, err := writePrivate(r.launch.Dir, "finish.cjs", geminiScript)
	if err != nil {
		return err
	}
	r.finishFile = path + ".reason"
	options := backends.Getenv(r.config.Environ(r.launch.Host.Env), "NODE_OPTIONS")
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path)
	// Gemini would otherwise do its work in a second Node, which the script does not reach.
	r.env = append(r.env, "NODE_OPTIONS="+options+` --require="`+quoted+`"`, "GEMINI_CLI_NO_RELAUNCH=true")
	return nil
}

// checkGeminiEnding returns an error if the script has noted a reason that is not known to be good.
func (r *cliRun) checkGeminiEnding() error {
	if r.finishFile == "" {
		return nil
	}
	reason, _ := os.ReadFile(r.finishFile) // There is none from a Gemini in a sandbox, or from another program.
	if len(reason) == 0 {
		return nil
	}
	return backends.CheckEnding(string(reason))
}
