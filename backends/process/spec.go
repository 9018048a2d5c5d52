package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Spec is a command to start.
type Spec struct {
	// Path is the program. A bare name is looked up in the worker's PATH.
	Path string
	// Args leaves out the program's own name.
	Args []string
	// Env is the whole environment: nothing is inherited. The last value of a name wins.
	Env []string
	// Dir is the working folder, or empty for the worker's.
	Dir string
	// Stdin gives the child a pipe to read. Otherwise it reads /dev/null.
	Stdin bool
}

// encode joins the fields with NUL, the one byte that none of them can hold.
func (s Spec) encode() ([]byte, error) {
	path, err := s.Path, error(nil)
	if !strings.Contains(path, "/") {
		if path, err = exec.LookPath(path); err != nil {
			return nil, err
		}
	}
	path, pathErr := filepath.Abs(path)
	dir, dirErr := filepath.Abs(s.Dir)
	if err := errors.Join(pathErr, dirErr); err != nil {
		return nil, err
	}
	fields := append([]string{path, dir, strconv.Itoa(len(s.Args))}, s.Args...)
	hasNUL := func(field string) bool { return strings.Contains(field, "\x00") }
	if slices.ContainsFunc(fields, hasNUL) || slices.ContainsFunc(s.Env, hasNUL) {
		return nil, fmt.Errorf("%w: a command line or environment cannot hold a NUL byte", syscall.EINVAL)
	}
	if len(s.Env) > 0 {
		fields = append(fields, (&exec.Cmd{Env: s.Env}).Environ()...)
	}
	return []byte(strings.Join(fields, "\x00")), nil
}

func decodeSpec(body []byte) Spec {
	fields := strings.Split(string(body), "\x00")
	args, _ := strconv.Atoi(fields[2])
	return Spec{Path: fields[0], Dir: fields[1], Args: fields[3 : 3+args], Env: fields[3+args:]}
}

// explain tells a bad working folder from a bad program, for which the system gives the same errno.
func (s Spec) explain(errno syscall.Errno) error {
	if info, err := os.Stat(s.Dir); s.Dir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("working folder %s: %w", s.Dir, errno)
	}
	return errno
}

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
