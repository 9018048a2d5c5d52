package realcli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// folderVariable may name a folder with other versions of the CLIs than those that scripts/install-clis installs.
const folderVariable = "TURNPIKE_TEST_CLIS"

// Require returns the folder that holds the CLIs' commands. A test that cannot have them fails, unless it was asked to
// leave them out: see check.Need.
func Require(t testing.TB) string {
	t.Helper()
	return check.Need(t, check.RealCLIs, func() (string, error) {
		if _, err := findNode(); err != nil {
			return "", err
		}
		return findCommands()
	})
}

func findNode() (string, error) {
	node, err := exec.LookPath("node")
	if err != nil {
		return "", fmt.Errorf("the real CLIs need Node.js: %w; install it", err)
	}
	return node, nil
}

var findCommands = sync.OnceValues(func() (string, error) {
	folder := os.Getenv(folderVariable)
	if folder != "" {
		return filepath.Abs(folder)
	}
	script, err := check.RepositoryPath("scripts/install-clis")
	if err != nil {
		return "", err
	}
	// The test cache records the files and variables that a test reads. Reading the script, which pins the versions,
	// and the variables that it uses makes a cached result count only for these CLIs.
	if _, err := os.ReadFile(script); err != nil {
		return "", err
	}
	find := exec.Command(script, "--find")
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		find.Env = append(find.Env, name+"="+os.Getenv(name))
	}
	printed, err := find.Output()
	if err != nil {
		return "", errors.New("the real CLIs are not installed; run scripts/install-clis")
	}
	return strings.TrimSpace(string(printed)), nil
})
