package turn

import (
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// This file uses json/v2, which is part of Go only from 1.27, with the options that make it read and write what
// encoding/json does. It is several times as fast on long strings.
var (
	// It needs only one pass if it may stop at the first fault.
	inOnePass          = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	knownFieldsOnly    = jsonv2.JoinOptions(inOnePass, jsonv2.RejectUnknownMembers(true))
	withoutHTMLEscapes = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
)

// Unmarshal takes the same JSON as json.Unmarshal. After an error the value is zero. The errors are not of the types of
// encoding/json; RefuseJSON puts them in words for a caller.
func Unmarshal[Value any](data []byte, into *Value) error {
	err := jsonv2.Unmarshal(data, into, inOnePass)
	if err != nil {
		var zero Value
		*into = zero
	}
	return err
}

// UnmarshalLoosely is Unmarshal for another program's output. It passes over a field of an unexpected type, and leaves
// the value as it was if the data is not JSON.
func UnmarshalLoosely[Value any](data []byte, into *Value) error {
	err := jsonv1.Unmarshal(data, into)
	if _, mistyped := errors.AsType[*jsonv1.UnmarshalTypeError](err); mistyped {
		return nil
	}
	return err
}

// Marshal is json.Marshal, but leaves <, > and & as they are, and copies a long text less often.
func Marshal[Value any](value Value) ([]byte, error) {
	return jsonv2.Marshal(value, withoutHTMLEscapes)
}
