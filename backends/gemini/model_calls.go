package gemini

import (
	_ "embed"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// modelCallsScript reports how each request to the API went. Gemini's own accounts will not do: its telemetry comes a
// second late and calls every unknown ending "stop", and --record-responses turns off a Google login's admin controls.
//
//go:embed model_calls.cjs
var modelCallsScript []byte

const (
	modelCallsFile  = "model_calls.cjs"
	modelCallMethod = "_turnpike/model_call"
)

// preloadVariable makes Node run the script. The path is relative, so that it needs no escaping.
func preloadVariable(env []string, homeFromWorkingDir string) string {
	option := `--require="` + filepath.Join(homeFromWorkingDir, modelCallsFile) + `"`
	return "NODE_OPTIONS=" + strings.TrimSpace(backends.Getenv(env, "NODE_OPTIONS")+" "+option)
}

// modelCall is what the script has reported of one request. Status comes first, and alone.
type modelCall struct {
	Status                    int
	FinishReason, BlockReason string
	WantsTool                 bool
}

// check returns an error unless the API ended its response in a way known to be good.
func (c modelCall) check() error {
	switch {
	case c.BlockReason != "":
		return backends.Reported(turn.ClassInvalid, "the vendor blocked the prompt (%.60s)", c.BlockReason)
	case c.Status == 0:
		return backends.Reported(turn.ClassFormat, "gemini did not show how the model's answer ended; "+
			"check that its command passes NODE_OPTIONS on to a version of Gemini CLI that Turnpike supports")
	case c.FinishReason == "":
		return backends.Reported(turn.ClassServerError, "the model's answer was cut off")
	case c.FinishReason == "LANGUAGE" || c.FinishReason == "MODEL_ARMOR" ||
		c.FinishReason == "IMAGE_PROHIBITED_CONTENT" || c.FinishReason == "IMAGE_RECITATION":
		return backends.Reported(turn.ClassInvalid, "the vendor refused or filtered the answer (%s)", c.FinishReason)
	}
	return backends.CheckEnding(c.FinishReason)
}
