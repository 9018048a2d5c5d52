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
