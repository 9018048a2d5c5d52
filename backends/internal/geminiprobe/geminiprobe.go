// Package geminiprobe finds out how the API ended each of Gemini CLI's model calls, which the CLI does not tell. It has
// Node load a small script before the CLI.
//
// Gemini's own records cannot be used for this. Its telemetry comes a second late and calls every unknown ending
// "stop", and --record-responses turns off the admin controls of a Google login.
package geminiprobe

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

//go:embed probe.cjs
var script []byte

const (
	scriptFile = "gemini-probe.cjs"
	reportFile = "gemini-probe.json"
)

// Method is the JSON-RPC notification in which the script reports over ACP. Its params are a part of a Call.
const Method = "_turnpike/model_call"

// InstallForACP writes the script into dir, an absolute path, and returns the variables that make `gemini --acp` load
// it. env is the CLI's environment so far.
func InstallForACP(dir string, env []string) (variables []string, err error) {
	path := filepath.Join(dir, scriptFile)
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path)
	options := strings.TrimSpace(backends.Getenv(env, "NODE_OPTIONS") + ` --require="` + quoted + `"`)
	return []string{"NODE_OPTIONS=" + options}, os.WriteFile(path, script, 0o600)
}

// InstallForOneShot is InstallForACP for a Gemini that answers one prompt and exits. Call CheckOneShot afterwards.
func InstallForOneShot(dir string, env []string) (variables []string, err error) {
	variables, err = InstallForACP(dir, env)
	report := "TURNPIKE_GEMINI_REPORT_FILE=" + filepath.Join(dir, reportFile)
	return append(variables, report, "GEMINI_CLI_NO_RELAUNCH=true"), err
}

// CheckOneShot returns an error if the script in dir saw the last response end in a way that is not known to be good.
// It returns nil if there is no report, as with a Gemini in a sandbox, or with another program of the same name.
func CheckOneShot(dir string) error {
	var last Call
	report, _ := os.ReadFile(filepath.Join(dir, reportFile))
	_ = json.Unmarshal(report, &last) // A missing report leaves the call without a finish reason.
	if last.FinishReason == "" {
		return nil
	}
	return checkFinishReason(last.FinishReason)
}

// Call is what the script has reported of one request to the model. The first report has the HTTP status alone.
type Call struct {
	Status                    int
	FinishReason, BlockReason string
	WantsTool                 bool
}

// With returns the call with a later report added.
func (c Call) With(later Call) Call {
	return Call{
		Status:       cmp.Or(later.Status, c.Status),
		FinishReason: cmp.Or(later.FinishReason, c.FinishReason),
		BlockReason:  cmp.Or(later.BlockReason, c.BlockReason),
		WantsTool:    later.WantsTool || c.WantsTool,
	}
}

// Check returns an error unless the API ended its response in a way that is known to be good.
func (c Call) Check() error {
	switch {
	case c.BlockReason != "":
		return backends.Reported(turn.ClassInvalid, "the vendor blocked the prompt (%.60s)", c.BlockReason)
	case c.Status == 0:
		return backends.Reported(turn.ClassFormat, "gemini did not show how the model's answer ended; "+
			"check that its command passes NODE_OPTIONS on to a version of Gemini CLI that Turnpike supports")
	case c.FinishReason == "":
		return backends.Reported(turn.ClassServerError, "the model's answer was cut off")
	}
	return checkFinishReason(c.FinishReason)
}

// filterReasons are the finish reasons of Google's filters that no other vendor has.
var filterReasons = []string{"LANGUAGE", "MODEL_ARMOR", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"}

func checkFinishReason(reason string) error {
	if slices.Contains(filterReasons, reason) {
		return backends.Reported(turn.ClassInvalid, "the vendor refused or filtered the answer (%s)", reason)
	}
	return backends.CheckEnding(reason)
}
