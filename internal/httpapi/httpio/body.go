package httpio

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

// Body reads the request's body, less any byte order mark. It refuses one that is larger than limit, or not UTF-8.
func (x *Exchange) Body(limit int64) ([]byte, error) {
	tooLarge := func() error {
		return turn.Refuse(turn.CodeTooLarge,
			"the body is larger than %d bytes, which is all that the TURNPIKE_MAX_*_BYTES limits leave room for",
			limit)
	}
	if x.Request.ContentLength > limit {
		return nil, tooLarge()
	}
	data, err := io.ReadAll(http.MaxBytesReader(x.Writer, x.Request.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge()
	}
	if err != nil {
		return nil, turn.Refuse(turn.CodeInvalid, "the body did not arrive whole: %v", err)
	}
	// The JSON decoder would silently replace invalid bytes.
	if !utf8.Valid(data) {
		return nil, turn.Refuse(turn.CodeInvalid, "the body is not valid UTF-8; convert it and send it again")
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}
