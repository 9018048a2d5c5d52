// Package transfer cuts a body that is too large for one NATS message into pieces, and joins them again. The client and
// the NATS API do so for requests and replies, and the store for the large parts of a turn.
package transfer

import (
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/turn"
)

// Pieces travel in batches, so that one is encoded while another is on its way. On a slow link those of a batch would
// make each other time out, so a piece goes alone at first, and after any batch that was not quick.
const (
	batchPieces = 4
	quickBatch  = 250 * time.Millisecond
)

var buffers = sync.Pool{New: func() any { return new([turn.PieceBytes]byte) }}

// Count returns how many pieces a body of this size has.
func Count(size int) int { return (size + turn.PieceBytes - 1) / turn.PieceBytes }

// Split reads size bytes of body, and gives put each piece with its index. It calls put concurrently, and put must not
// keep the data.
func Split(body io.Reader, size int, put func(index int, data []byte) error) error {
	return inBatches(Count(size), func(first, end int) error {
		var puts errgroup.Group
		for index := first; index < end; index++ {
			buffer := buffers.Get().(*[turn.PieceBytes]byte)
			data := buffer[:min(turn.PieceBytes, size-index*turn.PieceBytes)]
			_, err := io.ReadFull(body, data)
			puts.Go(func() error {
				defer buffers.Put(buffer)
				if err != nil {
					return err
				}
				return put(index, data)
			})
		}
		return puts.Wait()
	})
}

// Body takes joined pieces. A *bytes.Buffer is one, and so is a *strings.Builder.
type Body interface {
	io.Writer
	Grow(bytes int)
	Len() int
}

// Join writes a number of pieces to body, in order. It calls get concurrently. The number may come from a stranger, so
// no more than mostBytes are allocated before they have arrived.
func Join(body Body, pieces, mostBytes int, get func(index int) ([]byte, error)) error {
	return inBatches(pieces, func(first, end int) error {
		batch := make([][]byte, end-first)
		var gets errgroup.Group
		for offset := range batch {
			gets.Go(func() (err error) {
				batch[offset], err = get(first + offset)
				return err
			})
		}
		if err := gets.Wait(); err != nil {
			return err
		}
		if first == 0 && len(batch[0]) > 0 {
			body.Grow(min(pieces, max(mostBytes, 0)/len(batch[0])+1) * len(batch[0]))
		}
		for _, data := range batch {
			if _, err := body.Write(data); err != nil {
				return err
			}
		}
		return nil
	})
}

// inBatches calls move for one range of the pieces after another, up to the first error.
func inBatches(pieces int, move func(first, end int) error) error {
	for first, width := 0, 1; first < pieces; {
		began, end := time.Now(), min(first+width, pieces)
		if err := move(first, end); err != nil {
			return err
		}
		first, width = end, 1
		if time.Since(began) < quickBatch {
			width = batchPieces
		}
	}
	return nil
}
