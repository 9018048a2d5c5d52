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
	readAhead  = 16 << 20
	stderrKept = 64 << 10
	bufferSize = 64 << 10
	// largestPipe is what an unprivileged process can make a pipe hold.
	largestPipe = 1 << 20
)

// lineQueue holds stdout between the pump and ReadLine.
type lineQueue struct {
	arrived chan struct{}

	mu          sync.Mutex
	hasCapacity sync.Cond
	unread      bytes.Buffer
	unbounded   bool
	ended       bool
	// The start of a line, in pieces, so that a long one is searched once and joined once.
	pieces   [][]byte
	lineSize int
}

func newLineQueue() *lineQueue {
	q := &lineQueue{arrived: make(chan struct{}, 1)}
	q.hasCapacity.L = &q.mu
	return q
}

func (q *lineQueue) add(data []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.unread.Len()+len(data) > readAhead && !q.unbounded {
		q.hasCapacity.Wait()
	}
	q.unread.Write(data)
	q.wakeReader()
}

// unbound lets the pump put down the last pipeful.
func (q *lineQueue) unbound() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unbounded = true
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
		if line, err := q.take(wholeLine); line != nil || err != nil {
			return line, err
		}
		select {
		case <-q.arrived:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

// take returns neither line nor error if the line has not all arrived.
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
		q.unread = bytes.Buffer{}
	}
	q.hasCapacity.Signal()

	switch q.lineSize += size; {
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
	q.pieces, q.lineSize = nil, 0
	return line, nil
}

func (q *lineQueue) keep(piece []byte) {
	if last := len(q.pieces) - 1; last >= 0 && len(q.pieces[last])+len(piece) <= bufferSize {
		q.pieces[last] = append(q.pieces[last], piece...)
	} else if len(piece) > 0 {
		q.pieces = append(q.pieces, bytes.Clone(piece))
	}
}
