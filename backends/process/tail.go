package process

import (
	"bytes"
	"strings"
	"sync"
)

const stderrKept = 64 << 10

// tail keeps the end of stderr.
type tail struct {
	mu   sync.Mutex
	kept bytes.Buffer
}

func (t *tail) add(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept.Write(data)
	t.kept.Next(max(t.kept.Len()-stderrKept, 0))
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(t.kept.String(), "?")
}
