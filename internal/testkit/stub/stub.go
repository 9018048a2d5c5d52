// Package stub is a scripted CLI for black-box tests, and the means to read back what it did.
//
// It prints Claude's stream-json, and answers "echo: " and the prompt's last line. Words in that line are directives:
//
//	SLEEP:ms     wait after the first delta
//	GATE:name    wait after the first delta until Open is called
//	DELTAS:n:ms  add n deltas of " .", ms apart
//	BYTES:n      add n bytes to the answer
//	FAIL:a_b     report the error "a b" and exit 1; FAILRESUME does so only in a resumed session
//	FAIL:busy    the same with a vendor's wording; also limited, gone and full, each with any :text to add
//	DIE          die by SIGKILL after the first delta
//	LOCK:name    record an overlap if another living run holds the name
//	CHILD        leave a process behind, in a session of its own
package stub

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// WorkerVariable is the environment variable from which the stub takes the worker's name for its record.
const WorkerVariable = "STUB_WORKER"

// Folder holds the record, the gates and the locks of all the stubs of one test.
type Folder string

// Step is a line of the record.
type Step struct {
	// Kind is "start", "end", "overlap" or "child".
	Kind     string    `json:"kind"`
	PID      int       `json:"pid"`
	At       time.Time `json:"at"`
	Provider string    `json:"provider"`
	Worker   string    `json:"worker"`
	// Line is the prompt's last line, cut short if long. The rest is set on "start" only.
	Line    string   `json:"line"`
	Prompt  string   `json:"prompt,omitempty"`
	System  string   `json:"system,omitempty"`
	Model   string   `json:"model,omitempty"`
	Session string   `json:"session,omitempty"`
	Resumed bool     `json:"resumed,omitempty"`
	Images  []int    `json:"imageSizes,omitempty"`
	Env     []string `json:"env,omitempty"`
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Open lets the runs that wait at a gate go on, now and from now on.
func (f Folder) Open(gate string) error { return os.WriteFile(f.path("gate-"+gate), nil, 0o600) }

// Break makes every later run of a provider, or on a worker, fail with a message. An empty message undoes that.
func (f Folder) Break(providerOrWorker, message string) error {
	return os.WriteFile(f.path("broken-"+providerOrWorker), []byte(message), 0o600)
}

// Steps returns the record so far.
func (f Folder) Steps() ([]Step, error) {
	record, err := os.ReadFile(f.path("record"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var steps []Step
	for line := range bytes.Lines(record) {
		var step Step
		if json.Unmarshal(line, &step) == nil {
			steps = append(steps, step)
		}
	}
	return steps, err
}
