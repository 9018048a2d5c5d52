package process

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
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
	unread      bytes.Buffer
	limitLifted bool
	ended       bool
	// pieces hold the start of an unfinished line, of lineSize bytes. This way a long line is searched for its end only
	// once, and joined only once.
	pieces   [][]byte
	lineSize int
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
	q.unread.Write(data)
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
	if q.lineSize > longestLine {
		return nil, ErrLineTooLong
	}
	size := min(q.unread.Len(), bufferSize)
	if wholeLine {
		size = bytes.IndexByte(q.unread.Bytes(), '\n') + 1
	}
	complete := size > 0 || q.ended
	if size == 0 {
		size = q.unread.Len()
	}
	complete = complete || !wholeLine && q.lineSize+size > 0
	piece := q.unread.Next(size)
	if q.unread.Len() == 0 && q.unread.Cap() > 2*bufferSize {
		q.unread = bytes.Buffer{} // An idle child should not keep the memory of a burst.
	}
	q.hasCapacity.Signal()

	q.lineSize += size
	switch {
	case q.lineSize > longestLine:
		q.pieces = nil
		return nil, ErrLineTooLong
	case !complete:
		q.keep(piece)
		return nil, nil
	case q.lineSize == 0:
		return nil, io.EOF
	}
	line := bytes.Join(append(q.pieces, piece), nil)
	q.pieces = nil
	q.lineSize = 0
	return line, nil
}

// keep stores a piece of an unfinished line. Small pieces are merged, so that a trickle of bytes takes little memory.
func (q *lineQueue) keep(piece []byte) {
	last := len(q.pieces) - 1
	if last >= 0 && len(q.pieces[last])+len(piece) <= bufferSize {
		q.pieces[last] = append(q.pieces[last], piece...)
	} else if len(piece) > 0 {
		q.pieces = append(q.pieces, bytes.Clone(piece))
	}
}
