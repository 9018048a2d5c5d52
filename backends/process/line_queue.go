package process

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/turnpike/turnpike/backends/internal/bytelist"
)

// ErrLineTooLong is the error of a stdout line that passes 64 MiB.
var ErrLineTooLong = errors.New("a line of output is longer than 64 MiB")

const (
	longestLine = 64 << 20
	// readAhead is how much stdout is taken in before anyone asks for it. Node drops what it could not write by the
	// time it exits, and a CLI that echoes its input stops reading while its output is stuck.
	readAhead = 16 << 20
)

// lineQueue holds stdout between the pump and ReadLine.
type lineQueue struct {
	// arrived wakes the reader.
	arrived chan struct{}

	mu          sync.Mutex
	hasCapacity sync.Cond
	unread      bytelist.List
	limitLifted bool
	ended       bool
	// line holds the start of an unfinished line, so that a long one is searched for its end only once.
	line    bytelist.List
	tooLong bool
}

func newLineQueue() *lineQueue {
	q := &lineQueue{arrived: make(chan struct{}, 1)}
	q.hasCapacity.L = &q.mu
	return q
}

// add queues output. It blocks while the queue is full, which in turn blocks the child.
func (q *lineQueue) add(data []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.unread.Len()+len(data) > readAhead && !q.limitLifted {
		q.hasCapacity.Wait()
	}
	q.unread.Add(bytes.Clone(data))
	q.wakeReader()
}

// liftLimit lets the queue grow beyond readAhead, so that what an ended child left in the pipe fits without a reader.
func (q *lineQueue) liftLimit() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.limitLifted = true
	q.hasCapacity.Signal()
}

func (q *lineQueue) end() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ended = true
	q.wakeReader()
}

func (q *lineQueue) wakeReader() {
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

func (q *lineQueue) next(ctx context.Context, wholeLine bool) ([]byte, error) {
	for ctx.Err() == nil {
		line, err := q.take(wholeLine)
		if line != nil || err != nil {
			return line, err
		}
		select {
		case <-q.arrived:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// take returns the next line, or the next piece unless wholeLine is set. It returns nil and no error if that has not
// arrived yet.
func (q *lineQueue) take(wholeLine bool) ([]byte, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.hasCapacity.Signal()
	complete := false
	for !complete && !q.tooLong && q.unread.Len() > 0 {
		piece := q.unread.First()
		if wholeLine {
			if end := bytes.IndexByte(piece, '\n'); end >= 0 {
				piece = piece[:end+1]
			}
		}
		q.unread.Skip(len(piece))
		q.line.Add(piece)
		q.tooLong = q.line.Len() > longestLine
		complete = !wholeLine || q.line.EndsWith('\n')
	}
	switch {
	case q.tooLong:
		q.line.Clear()
		return nil, ErrLineTooLong
	case q.line.Len() == 0 && q.ended:
		return nil, io.EOF
	case wholeLine && !complete && !q.ended:
		return nil, nil
	}
	defer q.line.Clear()
	return q.line.Join(), nil
}
