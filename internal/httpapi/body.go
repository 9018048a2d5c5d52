package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

// body reads the request's body, less any byte order mark.
func (x *exchange) body(limit int64) ([]byte, error) {
	tooLarge := func() error {
		return turn.Refuse(turn.CodeTooLarge,
			"the body is larger than %d bytes, which is all that the TURNPIKE_MAX_*_BYTES limits leave room for", limit)
	}
	if x.request.ContentLength > limit {
		return nil, tooLarge()
	}
	data, err := io.ReadAll(http.MaxBytesReader(x.writer, x.request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge()
	}
	if err != nil {
		return nil, turn.Refuse(turn.CodeInvalid, "the body did not arrive whole: %v", err)
	}
	// The decoder would replace such bytes without a word.
	if !utf8.Valid(data) {
		return nil, turn.Refuse(turn.CodeInvalid, "the body is not valid UTF-8; convert it and send it again")
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}
