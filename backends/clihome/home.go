// Package clihome gives a CLI a home of its own, which holds the driver's settings and one session, and links to the
// user's login. Nothing else in the user's home is seen, and removing the folder forgets everything.
package clihome

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Home is the layout of one process's Launch.Dir.
type Home struct {
	// Dir is the CLI's home.
	Dir string
	// Temp is its TMPDIR.
	Temp string
	// Empty is a folder for it to run in that holds nothing of the user's.
	Empty string
	// SystemFile is the file that WriteSystem fills.
	SystemFile string

	links []*link
}

// New lays out a home in an empty folder.
func New(dir string) (*Home, error) {
	// The CLIs compare folders by their real paths.
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, Unprepared(err)
	}
	home := &Home{
		Dir:        filepath.Join(dir, "home"),
		Temp:       filepath.Join(dir, "tmp"),
		Empty:      filepath.Join(dir, "chat"),
		SystemFile: filepath.Join(dir, "system.md"),
	}
	for _, folder := range []string{home.Dir, home.Temp, home.Empty} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			return nil, Unprepared(err)
		}
	}
	return home, nil
}

// WorkingDir returns the real path of the folder in which a session runs. A model without tools gets the empty folder
// instead of the workspace, so that the CLI finds no instructions or settings.
func (h *Home) WorkingDir(setup backends.Setup) (string, error) {
	if !HasTools(setup.Policy) || setup.Workspace == "" {
		return h.Empty, nil
	}
	dir, err := filepath.EvalSymlinks(setup.Workspace)
	if err != nil {
		return "", backends.Reported(turn.ClassUnavailable,
			"open the workspace: %v; create it, or correct the agent's workspace setting", err)
	}
	return dir, nil
}

// HasTools reports whether a policy allows any of the CLI's own tools. An unknown one allows none.
func HasTools(policy backends.Policy) bool {
	return policy == backends.PolicyWorkspace || policy == backends.PolicyFull
}

// WriteSystem stores the prompt that replaces the vendor's. It is never left blank, which Codex refuses.
func (h *Home) WriteSystem(system string) error {
	system = cmp.Or(strings.TrimSpace(system), "You are a helpful assistant.")
	return Write(h.SystemFile, []byte(system))
}

// Write stores a private file, and the folders above it.
func Write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return Unprepared(err)
	}
	return Unprepared(os.WriteFile(path, data, 0o600))
}

// WriteJSON is Write for a value to encode.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return Unprepared(err)
	}
	return Write(path, data)
}

// Unprepared turns a failure to set up the home into the failure of a run that did nothing. Nil stays nil.
func Unprepared(err error) error {
	if err == nil {
		return nil
	}
	return backends.Reported(turn.ClassUnavailable,
		"prepare the CLI's private home: %v; check the space and permissions of the data folder", err)
}
