package integration

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

// networkNamespaces is the name in TURNPIKE_TEST_WITHOUT of the means to make them.
const networkNamespaces check.Tool = "netns"

func findNsenter() (string, error) {
	_, ipErr := exec.LookPath("ip")
	nsenter, nsenterErr := exec.LookPath("nsenter")
	if errors.Join(ipErr, nsenterErr, exec.Command("unshare", "--net", "true").Run()) != nil || os.Geteuid() != 0 {
		return "", errors.New("to make network namespaces, install iproute2 and util-linux, and run as root")
	}
	return nsenter, nil
}

// isolatedHost makes a network namespace, which ends with the test. It also returns the pid that names the namespace.
func (w *world) isolatedHost() (host, string) {
	nsenter := check.Need(w.t, networkNamespaces, findNsenter)
	holder := exec.Command("sleep", "1h")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	pid := strconv.Itoa(w.launch("namespace", holder).cmd.Process.Pid)
	isolated := host{w: w, enter: []string{nsenter, "--net", "--target", pid}}
	isolated.ip("link", "set", "lo", "up")
	return isolated, pid
}

func (h host) ip(args ...string) string {
	h.w.t.Helper()
	ended := h.launch("ip", exec.Command("ip", args...)).wait()
	if ended.code != 0 {
		h.w.t.Fatalf("ip %v: %s", args, ended.stderr)
	}
	return ended.stdout
}

func TestInvitedWorkersJoinAcrossNetworkNamespaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	server, _ := w.isolatedHost()
	remote, remotePID := w.isolatedHost()
	server.ip("link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", remotePID)
	for address, end := range map[string]host{"10.0.0.1/24": server, "10.0.0.2/24": remote} {
		end.ip("address", "add", address, "dev", "wire")
		end.ip("link", "set", "wire", "up")
	}
	// The kernel may take a second to see that both ends are up.
	for _, end := range []host{server, remote} {
		check.Eventually(t, "the link is up", func() bool {
			return strings.Contains(end.ip("link", "show", "wire"), "state UP")
		})
	}
	joinRestartAndRevoke(t, server, remote, "0.0.0.0:4222")
}
