package turn

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// These options make json/v2, which is part of Go only from 1.27, read what encoding/json reads. It needs a single pass
// for that if it may stop at the first fault.
var (
	likeEncodingJSON   = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))
	withoutHTMLEscapes = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	knownFieldsOnly    = jsonv2.JoinOptions(likeEncodingJSON, jsonv2.RejectUnknownMembers(true))
)

// Unmarshal is json.Unmarshal into a zero value, and several times as fast on long strings. Its errors are those of
// encoding/json, which reads bad input a second time. So do not call it from the UnmarshalJSON of a type that can hold
// itself, or each level would double the time.
func Unmarshal[Value any](data []byte, into *Value) error {
	if jsonv2.Unmarshal(data, into, likeEncodingJSON) == nil {
		return nil
	}
	var zero Value
	*into = zero
	return json.Unmarshal(data, into)
}

// Marshal is json.Marshal, but leaves <, > and & as they are, and copies a long text less often.
func Marshal[Value any](value Value) ([]byte, error) {
	return jsonv2.Marshal(value, withoutHTMLEscapes)
}
