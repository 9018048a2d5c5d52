package turn

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
)

// Decode reads the JSON body of a call. It refuses an unknown field, since a misspelt one would otherwise be dropped in
// silence.
func Decode[Body any](data []byte) (body Body, _ error) {
	if !utf8.Valid(data) {
		return body, Refuse(CodeInvalid, "the body is not valid UTF-8; convert it and send it again")
	}
	if len(data) > MaxArrayItems { // A shorter body cannot hold too many.
		if _, err := CountItems(data); err != nil {
			return body, err
		}
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if jsonv2.Unmarshal(data, &body, knownFieldsOnly) == nil {
		return body, nil
	}
	return decodeBad[Body](data)
}

// decodeBad has encoding/json name the fault of a body, as Unmarshal does.
func decodeBad[Body any](data []byte) (body Body, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, RefuseJSON(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return body, Refuse(CodeInvalid, "the body is not valid JSON: more follows the first value")
	}
	return body, nil
}

// RefuseJSON turns an error of encoding/json into a refusal that makes sense to a caller who has not seen our Go types.
// It returns nil for nil.
func RefuseJSON(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return Refuse(CodeInvalid, "the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return Refuse(CodeInvalid, "the data of an image or a file is not valid: %v", err)
	}
	mismatch, mismatched := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return Refuse(CodeInvalid, "the body is not valid JSON: it ends too early")
	case !mismatched:
		return Refuse(CodeInvalid, "the body is not valid: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	case mismatch.Field == "" && mismatch.Type.Kind() == reflect.Slice:
		return Refuse(CodeInvalid, "the body must be a JSON array, not a JSON %.40s", mismatch.Value)
	case mismatch.Field == "":
		return Refuse(CodeInvalid, "the body must be a JSON object, not a JSON %.40s", mismatch.Value)
	default:
		return Refuse(CodeInvalid, "%s must be %s, not a JSON %.40s",
			mismatch.Field, jsonKind(mismatch.Type), mismatch.Value)
	}
}

func jsonKind(target reflect.Type) string {
	switch target.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		if target.Elem().Kind() == reflect.Uint8 {
			return "a string in base64"
		}
		return "an array"
	default:
		return "an object"
	}
}
