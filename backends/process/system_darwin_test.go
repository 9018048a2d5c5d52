package process_test

import (
	"os/exec"
	"strconv"
	"strings"
)

// daemonCommand keeps its environment and is none of Apple's own programs, whose environment macOS may hide.
func daemonCommand() *exec.Cmd { return selfCommand("play-sleeper") }

func alive(pid int) bool {
	state, err := exec.Command("/bin/ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.Contains(string(state), "Z")
}
