// Package schema checks callers' JSON Schemas, and validates a model's answers against them. A schema is one account's
// input, so it can reach no file or address, and the work that it causes is bounded.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/turnpike/turnpike/internal/clip"
)

const (
	// location is the address that the library knows a schema by.
	location = "turnpike:///schema"
	// maxObjects bounds the time to compile a schema, which grows with the square of its subschemas.
	maxObjects = 2000
	// A message names this many faults, in this many bytes each.
	faultsNamed, maxFaultBytes = 4, 300
)

// Check returns an error that says what is wrong with a schema, if anything is.
func Check(schema json.RawMessage) error {
	key := keyOf(schema)
	if checked.has(key) {
		return nil
	}
	_, err := compile(schema, nil)
	if err == nil {
		checked.add(key)
	}
	return err
}

// Validator checks the parts of one answer, such as a batch of calls, within one limit on the time for them all.
type Validator struct{ deadline time.Time }

// NewValidator starts the time for an answer.
func NewValidator() Validator { return Validator{deadline: time.Now().Add(longestCheck)} }

// Validate checks an answer that is a single value.
func Validate(schema json.RawMessage, text string) error {
	return NewValidator().Validate(schema, text)
}

// Validate returns an error that says why text is not JSON that fits the schema, in words that a model can act on.
func (v Validator) Validate(schema json.RawMessage, text string) error {
	if time.Now().After(v.deadline) {
		return ErrTooCostly
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	if err := checkNumbers(value); err != nil {
		return err
	}
	limit := &workLimit{stepsLeft: leastSteps + len(text), deadline: v.deadline}
	compiled, err := compile(schema, limit)
	if err != nil {
		return err
	}
	return limit.run(func() error { return describe(compiled.Validate(value)) })
}

// compile reads a schema that does not name its draft as 2020-12, or else as draft 7, which is what the generators
// that leave the name out write.
func compile(schema json.RawMessage, limit *workLimit) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	if count := countObjects(document); count > maxObjects {
		return nil, fmt.Errorf("it has %d objects, and the limit is %d", count, maxObjects)
	}
	if err := checkNumbers(document); err != nil {
		return nil, err
	}
	compiled, err := compileAs(jsonschema.Draft2020, document, limit)
	if err == nil {
		return compiled, nil
	}
	if compiled, olderErr := compileAs(jsonschema.Draft7, document, limit); olderErr == nil {
		return compiled, nil
	}
	return nil, describe(err)
}

func compileAs(draft *jsonschema.Draft, document any, limit *workLimit) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(draft)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(limit.compilePattern)
	compiler.AssertFormat()
	if limit != nil {
		compiler.RegisterVocabulary(limit.vocabulary())
		compiler.AssertVocabs()
	}
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// noLoader replaces the library's own loader, which would read the files that a $ref names.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to its own parts")
}

// countObjects counts the objects of a document, and the booleans that may stand for one.
func countObjects(value any) (count int) {
	switch value := value.(type) {
	case map[string]any:
		count++
		for key, member := range value {
			if key != "additionalProperties" || member != false {
				count += countObjects(member)
			}
		}
	case []any:
		for _, item := range value {
			count += countObjects(item)
		}
	case bool:
		count++
	}
	return count
}

// checkNumbers refuses a document with a number that is far beyond a float's range or precision. The library writes
// out all of its digits, which for 1e999999 takes many milliseconds, and it panics on a larger one.
func checkNumbers(value any) error {
	const mostDigits, mostExponentDigits = 400, 3
	var members []any
	switch value := value.(type) {
	case map[string]any:
		members = slices.Collect(maps.Values(value))
	case []any:
		members = value
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		if len(value) > mostDigits || len(strings.TrimLeft(exponent, "+-0")) > mostExponentDigits {
			return fmt.Errorf("the number %.40s has too many digits, or too large an exponent", value)
		}
	}
	for _, member := range members {
		if err := checkNumbers(member); err != nil {
			return err
		}
	}
	return nil
}

// describe turns the library's tree of errors into one line that names the first few faults.
func describe(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	tree, ok := errors.AsType[*jsonschema.ValidationError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return errors.New(clip.Text(strings.ReplaceAll(err.Error(), location, ""), maxFaultBytes))
	default:
		return errors.New(strings.Join(appendFaults(nil, tree), "; "))
	}
}

func appendFaults(faults []string, tree *jsonschema.ValidationError) []string {
	if len(tree.Causes) == 0 {
		return append(faults, clip.Text(strings.ReplaceAll(tree.Error(), location, ""), maxFaultBytes))
	}
	for _, cause := range tree.Causes {
		if len(faults) < faultsNamed {
			faults = appendFaults(faults, cause)
		}
	}
	return faults
}
