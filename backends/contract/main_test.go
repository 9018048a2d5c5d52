// Package contract holds what every bundled CLI backend must do, tested on the real CLIs against mockapi.
// Gemini takes seconds to start, so each test makes many checks on few processes.
package contract

import (
	"log"
	"os"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// vendor is what differs between the CLIs. Its functions return mockapi directives.
type vendor struct {
	cli     realcli.CLI
	backend backends.Backend
	// otherModel is a second one that reaches the API unchanged.
	otherModel string
	// takesEffort says that a thinking level reaches the API.
	takesEffort bool
	// slashCommand is one that the CLI would run, if it took the prompt for a command.
	slashCommand string
	// classes holds the failures that the CLI cannot tell from another class.
	classes map[mockapi.Failure]turn.Class
	// knowsReset says that the CLI passes on when an exhausted quota resets.
	knowsReset bool
	// losesReason says that the CLI cannot tell the model why a call was denied.
	losesReason bool
	// stopsAtDenial says that the CLI makes no more of the model's calls once one is denied.
	stopsAtDenial bool
	// startsSlowly saves processes. It leaves out the one-shot run of a test that has both modes, and the failures that
	// the driver hands to the code of the API providers unchanged.
	startsSlowly bool

	readFile  func(path string) string
	writeFile func(path, text string) string
	// patchFile is set if writeFile uses the shell.
	patchFile  func(path, text string) string
	runShell   func(command string) string
	callBridge func(tool, input string) string
	useSkill   func(name string) string
}

// editFile returns the directive that creates a file with the CLI's tool for edits.
func (v vendor) editFile(path, text string) string {
	if v.patchFile != nil {
		return v.patchFile(path, text)
	}
	return v.writeFile(path, text)
}

var vendors = []vendor{claudeVendor, codexVendor, geminiVendor, openCodeVendor, copilotVendor}

// mode is a value of liveSession.
type mode string

const (
	warm    mode = "warm"
	oneShot mode = "one-shot"
)

// cacheDir is shared by all tests, as it is by all conversations on a worker.
var cacheDir string

func TestMain(m *testing.M) {
	var err error
	if cacheDir, err = os.MkdirTemp("", "contract"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(cacheDir)
	m.Run()
}

// onEachCLI runs a test for every vendor, in each of the modes.
func onEachCLI(t *testing.T, modes []mode, test func(t *testing.T, h *host)) {
	realcli.Require(t)
	t.Parallel()
	for _, vendor := range vendors {
		for _, mode := range modes {
			if mode == oneShot && len(modes) > 1 && vendor.startsSlowly {
				continue
			}
			t.Run(vendor.cli.Command+"/"+string(mode), func(t *testing.T) {
				t.Parallel()
				mock := mockapi.Start()
				t.Cleanup(mock.Close)
				test(t, newHost(t, vendor, mode, mock))
			})
		}
	}
}

var bothModes = []mode{warm, oneShot}
