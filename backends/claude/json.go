package claude

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// object is a JSON object to send or to write.
type object = map[string]any

// scalar returns a JSON string's value, and a number or a boolean as it is written.
func scalar(value json.RawMessage) string {
	var text string
	if err := json.Unmarshal(value, &text); err != nil {
		return string(value)
	}
	return text
}

// readJSON decodes one of Claude's files, which read returns. A missing or blank file gives the zero value.
func readJSON[T any](read func(path string) ([]byte, error), path string) (value T, err error) {
	data, err := read(path)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		// The parser's own message could quote a secret.
		return value, fmt.Errorf("%s is not the JSON that Claude Code expects; correct or remove it", path)
	}
	return value, nil
}

// jsonCache reads a file again only when it has changed.
type jsonCache[T any] struct {
	mutex sync.Mutex
	file  fs.FileInfo
	value T
}

func (c *jsonCache[T]) read(path string) (T, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	file, _ := os.Stat(path) // readJSON meets the same error.
	sameFile := file != nil && c.file != nil && os.SameFile(file, c.file)
	if sameFile && file.Size() == c.file.Size() && file.ModTime().Equal(c.file.ModTime()) {
		return c.value, nil
	}
	value, err := readJSON[T](clisettings.ReadUnbounded, path)
	if err == nil {
		c.file, c.value = file, value
	}
	return value, err
}
