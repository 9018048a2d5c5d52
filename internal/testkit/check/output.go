package check

import (
	"bytes"
	"encoding/json"
	"sync"
)

// Dump returns the start of a value's JSON, for the message of a failing test.
func Dump(value any) string {
	const longest = 4000
	text, _ := json.Marshal(value) // A value without a JSON form shows as nothing.
	return string(text[:min(len(text), longest)])
}

// Output collects text that a test reads while it is still being written, such as a log.
type Output struct {
	mutex sync.Mutex
	text  bytes.Buffer
}

// Write adds to the text.
func (o *Output) Write(data []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.Write(data)
}

// String returns the text so far.
func (o *Output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.text.String()
}

// Tail returns at most the last count bytes of the text.
func (o *Output) Tail(count int) string {
	text := o.String()
	return text[max(len(text)-count, 0):]
}
