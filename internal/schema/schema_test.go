package schema

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBrokenSchemasAreNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for schema, want := range map[string]string{
		`{"type":"objekt"}`:                 "/type",
		`{"properties":{"a":{"type":7}}}`:   "/properties/a/type",
		`{"required":"name"}`:               "/required",
		`{"$ref":"#/$defs/missing"}`:        "missing",
		`{"pattern":"("}`:                   "/pattern",
		`{"$ref":"file://` + file + `"}`:    "only to its own parts",
		`{"$schema":"file://` + file + `"}`: "only to its own parts",
		`[]`:                                "got array",
		`{`:                                 "not JSON",
		`{"anyOf":[` + strings.Repeat(`{},`, maxObjects) + `{}]}`: "the limit is",
	} {
		if err := Check([]byte(schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", schema, err, want)
		}
	}
}

func TestAnswersAreValidated(t *testing.T) {
	const person = `{"type":"object","properties":{"age":{"type":"integer"}},"required":["age"]}`
	const address = `{"type":"string","format":"email","pattern":"^(?!\\.)(?!.*\\.\\.)[a-z.]+@[a-z.]+$"}`
	const tree = `{"type":"object","properties":{"children":{"type":"array","items":{"$ref":"#"}}}}`
	for _, test := range []struct{ schema, answer, fault string }{
		{person, ` {"age": 3} `, ""},
		{person, `{"age":"3"}`, "at '/age': got string, want integer"},
		{person, `{}`, "missing property 'age'"},
		{person, `{"age":3} and more`, "not JSON"},
		{person, ``, "not JSON"},
		{`{"multipleOf":0.01}`, `19.99`, ""},
		{address, `"a.b@example.com"`, ""},
		{address, `"a+b@example.com"`, "does not match"},
		{`{"format":"date"}`, `"yesterday"`, "not valid date"},
		{`{"items":[{"type":"string"},{"type":"number"}]}`, `["a","b"]`, "at '/1'"},
		{tree, `{"children":[{"children":[7]}]}`, "at '/children/0/children/0'"},
		{`{"$ref":"#"}`, `1`, "cycle"},
		{`{"format":"regex"}`, `"("`, "not valid regular expression"},
		{`{"items":{"minimum":0}}`, `[1e9999999]`, "too large an exponent"},
	} {
		if err := Check([]byte(test.schema)); err != nil {
			t.Errorf("%s: %v", test.schema, err)
		}
		err := Validate([]byte(test.schema), test.answer)
		if (err == nil) != (test.fault == "") || !strings.Contains(fmt.Sprint(err), test.fault) {
			t.Errorf("%s against %s: got %v, want %q", test.answer, test.schema, err, test.fault)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	for _, draft := range []string{
		"", `"$schema":"http://json-schema.org/draft-07/schema#",`,
		`"$schema":"https://json-schema.org/draft/2020-12/schema",`,
	} {
		// Each level of this answer doubles the work, and no part of it fits.
		const self = `{"$ref":"#/definitions/a"}`
		doubling := `{` + draft + `"not":` + self +
			`,"definitions":{"a":{"type":"array","format":"regex","items":` + self + `,"contains":` + self + `}}}`
		err := Validate([]byte(doubling), strings.Repeat("[", 60)+"1"+strings.Repeat("]", 60))
		if !errors.Is(err, ErrTooCostly) {
			t.Errorf("%s: %v", doubling, err)
		}
		for _, keyword := range []string{"allOf", "anyOf"} {
			var parts strings.Builder
			for level := range 60 {
				fmt.Fprintf(&parts, `"%d":{"%s":[{"$ref":"#/definitions/%d"},{"$ref":"#/definitions/%[3]d"}]},`,
					level, keyword, level+1)
			}
			last := map[string]string{"allOf": "number", "anyOf": "string"}[keyword]
			schema := fmt.Sprintf(`{%s"allOf":[{"$ref":"#/definitions/0"}],"definitions":{%s"60":{"type":%q}}}`,
				draft, parts.String(), last)
			if err := Validate([]byte(schema), "1"); !errors.Is(err, ErrTooCostly) {
				t.Errorf("%s%s: %v", draft, keyword, err)
			}
		}
	}
	if err := (Validator{}).Validate([]byte(`{}`), "1"); !errors.Is(err, ErrTooCostly) {
		t.Errorf("after the time for the answer: %v", err)
	}
	err := Validate([]byte(`{"pattern":"^(?=(a+)+$)"}`), `"`+strings.Repeat("a", 80)+`b"`)
	if !errors.Is(err, ErrTooCostly) {
		t.Errorf("a pattern that backtracks: %v", err)
	}
}

func FuzzValidate(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"$ref":"#"}}}`, `{"a":{}}`)
	f.Add(`{"patternProperties":{"(?!a)":false},"format":"regex"}`, `"(?!"`)
	f.Fuzz(func(t *testing.T, schema, answer string) {
		if Validate([]byte(schema), answer) == nil && strings.TrimSpace(answer) == "" {
			t.Error("an empty answer is valid")
		}
	})
}
