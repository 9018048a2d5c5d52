package turn

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
	err := jsonv2.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &body, knownFieldsOnly)
	return body, RefuseJSON(err)
}

// RefuseJSON turns an error of Unmarshal into a refusal that makes sense to a caller who has not seen our Go types.
// It returns nil for nil.
func RefuseJSON(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return Refuse(CodeInvalid, "the body is not valid JSON: it ends too early")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Refuse(CodeInvalid, "the body is not valid JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset+1)
	}
	if corrupt, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return Refuse(CodeInvalid, "the data of an image or a file is not valid: %v", corrupt)
	}
	fault, ok := errors.AsType[*jsonv2.SemanticError](err)
	switch {
	case !ok:
		return Refuse(CodeInvalid, "the body is not valid: %.200v", err)
	case errors.Is(err, jsonv2.ErrUnknownName):
		return Refuse(CodeInvalid, "the body is not valid: unknown field %.100q", fault.JSONPointer.LastToken())
	case fault.Err == nil || errors.Is(err, strconv.ErrSyntax) || errors.Is(err, strconv.ErrRange):
		return refuseMismatch(fault)
	default:
		return Refuse(CodeInvalid, "the body is not valid: %.200v", fault.Err)
	}
}

var kindNames = map[jsontext.Kind]string{
	'n': "null", 't': "bool", 'f': "bool", '"': "string", '0': "number", '{': "object", '[': "array",
}

// refuseMismatch names a field whose value has the wrong type, by a path such as "messages.role".
func refuseMismatch(fault *jsonv2.SemanticError) error {
	given := strings.TrimSpace(fmt.Sprintf("%s %.32s", kindNames[fault.JSONKind], []byte(fault.JSONValue)))
	isIndex := func(token string) bool { return strings.Trim(token, "0123456789") == "" }
	field := strings.Join(slices.DeleteFunc(slices.Collect(fault.JSONPointer.Tokens()), isIndex), ".")
	switch {
	case field != "":
		return Refuse(CodeInvalid, "%.200s must be %s, not a JSON %s", field, jsonKind(fault.GoType), given)
	case fault.GoType.Kind() == reflect.Slice:
		return Refuse(CodeInvalid, "the body must be a JSON array, not a JSON %s", given)
	default:
		return Refuse(CodeInvalid, "the body must be a JSON object, not a JSON %s", given)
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
