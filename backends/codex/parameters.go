package codex

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/turn"
)

var jsonTypes = []string{"object", "array", "string", "number", "integer", "boolean", "null"}

// fitFunction returns a function as Codex can offer it. Codex drops most keywords of a schema, guesses missing types,
// and leaves out a tool whose schema it cannot parse. So it gets only the part that it passes on as it is, and if that
// is not all, the model reads the whole schema in the description.
func fitFunction(function turn.Function) turn.Function {
	var reduction schemaReduction
	schema := gjson.ParseBytes(function.Parameters)
	plain := reduction.reduce(schema, 0)
	plain["type"] = "object"
	if reduction.lossy {
		if function.Description != "" {
			function.Description += "\n\n"
		}
		function.Description += "The arguments must fit this JSON Schema: " + schema.Get("@ugly").Raw
	}
	function.Parameters, _ = json.Marshal(plain) // It holds nothing but parsed JSON.
	return function
}

// schemaReduction notes whether anything that matters was left out of a schema.
type schemaReduction struct{ lossy bool }

// deepestSchema keeps a schema within the nesting that Codex's JSON parser takes.
const deepestSchema = 40

func (r *schemaReduction) reduce(schema gjson.Result, depth int) table {
	plain := table{}
	if !schema.IsObject() || depth > deepestSchema {
		r.lossy = true
		return plain
	}
	for keyword, value := range schema.Map() {
		switch {
		case keyword == "$schema" || keyword == "title":
		case isPlainKeyword(keyword, value):
			plain[keyword] = json.RawMessage(value.Raw)
		case keyword == "items" || keyword == "additionalProperties":
			plain[keyword] = r.reduce(value, depth+1)
		case slices.Contains([]string{"properties", "$defs", "definitions"}, keyword) && value.IsObject():
			members := table{}
			for name, member := range value.Map() {
				members[name] = r.reduce(member, depth+1)
			}
			plain[keyword] = members
		case slices.Contains([]string{"anyOf", "oneOf", "allOf"}, keyword) && value.IsArray():
			members := []table{}
			for _, member := range value.Array() {
				members = append(members, r.reduce(member, depth+1))
			}
			plain[keyword] = members
		default:
			r.lossy = true
		}
	}
	if plain["type"] == nil && plain["$ref"] == nil && plain["anyOf"] == nil && len(plain) > 0 {
		r.lossy = true
		delete(plain, "enum") // Codex would declare its values to be strings.
	}
	if schema.Get("type").Str == "array" && plain["items"] == nil {
		plain["items"] = table{} // The same goes for an array's items.
	}
	return plain
}

// isPlainKeyword reports whether Codex keeps a keyword that holds no schema.
func isPlainKeyword(keyword string, value gjson.Result) bool {
	all := func(holds func(gjson.Result) bool) bool {
		return !slices.ContainsFunc(value.Array(), func(member gjson.Result) bool { return !holds(member) })
	}
	switch keyword {
	case "description", "$ref":
		return value.Type == gjson.String
	case "additionalProperties":
		return value.IsBool()
	case "enum":
		return value.IsArray()
	case "required":
		return value.IsArray() && all(func(name gjson.Result) bool { return name.Type == gjson.String })
	case "type":
		isType := func(name gjson.Result) bool { return slices.Contains(jsonTypes, name.Str) }
		return len(value.Array()) > 0 && all(isType)
	}
	return false
}
