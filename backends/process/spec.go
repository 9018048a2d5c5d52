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

// encode returns the command as the guard process receives it: its fields joined with NUL, which none of them can hold.
// Paths are made absolute, since the guard has neither the worker's folder nor its PATH.
func (s Spec) encode() ([]byte, error) {
	path := s.Path
	if !strings.Contains(path, "/") {
		found, err := exec.LookPath(path)
		if err != nil {
			return nil, err
		}
		path = found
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
		// Environ drops all but the last value of each name.
		fields = append(fields, (&exec.Cmd{Env: s.Env}).Environ()...)
	}
	return []byte(strings.Join(fields, "\x00")), nil
}

func decodeSpec(body []byte) Spec {
	fields := strings.Split(string(body), "\x00")
	args, _ := strconv.Atoi(fields[2])
	return Spec{Path: fields[0], Dir: fields[1], Args: fields[3 : 3+args], Env: fields[3+args:]}
}

// explain names the working folder if that is why a start failed. The system gives the same errno for a bad program.
func (s Spec) explain(errno syscall.Errno) error {
	if info, err := os.Stat(s.Dir); s.Dir != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("working folder %s: %w", s.Dir, errno)
	}
	return errno
}
