package httpio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/httpapi/connections"
	"github.com/turnpike/turnpike/turn"
)

// A sender that delivers less than readBytes of its body in BodyTimeout is disconnected.
const (
	BodyTimeout = 15 * time.Second
	readBytes   = 16 << 10
)

// Admit keeps the connection open for a request that may take long, or refuses an account that has too many.
func (x *Exchange) Admit() error { return connections.Admit(x.Request.Context(), x.Account) }

// Body reads the request's body, less any byte order mark. It refuses one that is larger than limit, or not UTF-8.
// A large body waits for room in the budget, which ReleaseBody gives back.
func (x *Exchange) Body(limit int64) ([]byte, error) {
	if err := x.Admit(); err != nil {
		return nil, err
	}
	x.body = &budget.Hold{Budget: budget.Bodies, Account: x.Account}
	data, err := x.read(limit)
	if err != nil {
		x.ReleaseBody()
		return nil, err
	}
	if len(data) > budget.FreeBytes {
		context.AfterFunc(x.ended, x.body.Release) // This is for a handler that has no reason to release it early.
	}
	// The JSON decoder would silently replace invalid bytes.
	if !utf8.Valid(data) {
		return nil, turn.Refuse(turn.CodeInvalid, "the body is not valid UTF-8; convert it and send it again")
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}

// CoverArrays refuses a body whose arrays have too many items, and waits for room to decode them.
func (x *Exchange) CoverArrays(body []byte) error {
	const bytesPerItem = 256
	items, err := turn.CountItems(body)
	if err != nil {
		return err
	}
	x.arrays = &budget.Hold{Budget: budget.Arrays, Account: x.Account}
	return x.arrays.Cover(x.Request.Context(), int64(items)*bytesPerItem)
}

// ReleaseBody gives back the room of the body and its arrays. Call it as soon as nothing refers to them.
func (x *Exchange) ReleaseBody() {
	for _, hold := range []*budget.Hold{x.body, x.arrays} {
		if hold != nil {
			hold.Release()
		}
	}
}

func (x *Exchange) read(limit int64) ([]byte, error) {
	length := x.Request.ContentLength
	if length == 0 {
		return nil, nil
	}
	// A body of unknown length gets its room in steps, so that a small one does not wait like a large one.
	steps := []int64{budget.FreeBytes, 1 << 20, limit}
	if length > 0 {
		steps = []int64{length}
	}
	var data []byte
	for _, step := range steps {
		if length > limit || int64(len(data)) > limit {
			break
		}
		if err := x.body.Cover(x.Request.Context(), step); err != nil {
			return nil, err
		}
		var err error
		data, err = x.readPast(data, int(min(step, limit)))
		switch {
		case err == nil:
		case errors.Is(err, io.EOF) && int64(len(data)) <= limit:
			return data, x.control.SetReadDeadline(time.Time{})
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, turn.Refuse(turn.CodeInvalid,
				"the body stalled: less than %d bytes of it came in %v; send it again", readBytes, BodyTimeout)
		case !errors.Is(err, io.EOF):
			return nil, turn.Refuse(turn.CodeInvalid, "the body did not arrive whole: %v", err)
		}
	}
	return nil, turn.Refuse(turn.CodeTooLarge,
		"the body is larger than %d bytes, which is all that the TURNPIKE_MAX_*_BYTES limits leave room for", limit)
}

// readPast appends the body to data until that is longer than size. It returns io.EOF if the body ends first.
func (x *Exchange) readPast(data []byte, size int) ([]byte, error) {
	nextDeadlineAt := len(data)
	for len(data) <= size {
		if len(data) == cap(data) {
			room := size + 1
			if x.Request.ContentLength < 0 {
				room = min(room, max(2*len(data), bytes.MinRead))
			}
			data = append(make([]byte, 0, room), data...)
		}
		if len(data) >= nextDeadlineAt {
			nextDeadlineAt = len(data) + readBytes
			err := x.control.SetReadDeadline(time.Now().Add(BodyTimeout))
			if err != nil && !errors.Is(err, http.ErrNotSupported) {
				return nil, err
			}
		}
		count, err := x.Request.Body.Read(data[len(data):cap(data)])
		data = data[:len(data)+count]
		if err != nil {
			return data, err
		}
	}
	return data, nil
}
