package process

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

func TestUnreadFloodIsHeldBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const flood = 2 * readAhead
		queue := newLineQueue()
		go func() {
			piece := bytes.Repeat([]byte("x"), bufferSize)
			for range flood / bufferSize {
				queue.add(piece)
			}
			queue.end()
		}()

		synctest.Wait() // The writer is now blocked, or else has finished.
		if queue.ended || queue.unread.Len() != readAhead {
			t.Errorf("%d bytes were taken in unread, want %d", queue.unread.Len(), readAhead)
		}
		read := 0
		for {
			piece, err := queue.next(t.Context(), false)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				t.Fatal(err)
			}
			read += len(piece)
		}
		if read != flood {
			t.Errorf("read %d bytes of %d", read, flood)
		}
	})
}
