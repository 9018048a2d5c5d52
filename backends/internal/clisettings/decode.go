package clisettings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2"
	"github.com/titanous/json5"
)

// Decode passes a settings file to decode, unless it is missing or blank. Any error names the file.
func Decode(path string, decode func([]byte) error) error {
	data, err := Read(path)
	if err != nil || len(bytes.TrimSpace(data)) == 0 {
		return err
	}
	err = decode(data)
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		path = fmt.Sprintf("%s:%d", path, line)
	}
	return fmt.Errorf("read %s: %w; correct the file", path, err)
}

// DecodeTOML is Decode for a TOML file.
func DecodeTOML[Settings any](path string, settings *Settings) error {
	return Decode(path, func(data []byte) error { return toml.Unmarshal(data, settings) })
}

// DecodeJSON is Decode for a JSON file, which may have comments.
func DecodeJSON[Settings any](path string, settings *Settings) error {
	return Decode(path, func(data []byte) error {
		if json.Valid(data) {
			return json.Unmarshal(data, settings) // Unlike the other decoder's, its errors name the key.
		}
		return json5.Unmarshal(data, settings)
	})
}
