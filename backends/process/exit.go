package process

import (
	"fmt"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit is how a child ended.
type Exit struct {
	// Code is the exit status, or -1 after a signal.
	Code int
	// Signal is a name such as SIGKILL, or empty if the child exited by itself.
	Signal string
	// Cause is set when the child was killed because it could no longer be guarded.
	Cause string
}

func exitOf(status syscall.WaitStatus) Exit {
	if !status.Signaled() {
		return Exit{Code: status.ExitStatus()}
	}
	name := unix.SignalName(status.Signal())
	if name == "" {
		name = strconv.Itoa(int(status.Signal()))
	}
	return Exit{Code: -1, Signal: name}
}

func killedBecause(cause error) Exit {
	return Exit{Code: -1, Signal: "SIGKILL", Cause: cause.Error()}
}

// String returns "exit status 1" or "signal SIGKILL", with any cause.
func (e Exit) String() string {
	switch {
	case e.Cause != "":
		return fmt.Sprintf("signal %s (%s)", e.Signal, e.Cause)
	case e.Signal != "":
		return "signal " + e.Signal
	}
	return "exit status " + strconv.Itoa(e.Code)
}
