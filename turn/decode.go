package turn

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"
)

// Decode reads the body of a call. An unknown field is refused, since a misspelt one would otherwise be dropped in silence.
func Decode[Body any](data []byte) (body Body, err error) {
	if !utf8.Valid(data) {
		return body, Refuse(CodeInvalid, "the body is not valid UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&body); err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return body, nil
		}
		err = errors.New("more follows the first value")
	}
	return body, Refuse(CodeInvalid, "the body is not the JSON that this call takes: %.300v", err)
}
