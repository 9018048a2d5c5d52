package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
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

// decodeStrictly is turn.Decode, with decode's plainer words for the faults that both find.
func decodeStrictly[Body any](data []byte) (Body, error) {
	body, err := turn.Decode[Body](data)
	if err != nil {
		err = cmp.Or(decode(data, &body), err)
	}
	return body, err
}

// decode ignores unknown fields, and words an error for someone who has not seen our types.
func decode(data []byte, target any) error {
	err := json.Unmarshal(data, target)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return turn.Refuse(turn.CodeInvalid, "the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return turn.Refuse(turn.CodeInvalid, "the body is not valid: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	case mismatch.Field == "":
		return turn.Refuse(turn.CodeInvalid, "the body must be a JSON object, not a JSON %.40s", mismatch.Value)
	default:
		return turn.Refuse(turn.CodeInvalid, "%s must be %s, not a JSON %.40s", mismatch.Field, jsonKind(mismatch.Type), mismatch.Value)
	}
}

func jsonKind(target reflect.Type) string {
	switch target.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}
