package backends

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// AskForJSON returns a prompt's text behind a request for an answer that fits a schema. It is for a driver with
// Traits.TakesSchema whose own means cannot take this schema.
func AskForJSON(schema json.RawMessage, text string) string {
	request := "Give your final answer as one JSON value that fits this JSON Schema, with no other text:\n" +
		string(schema)
	if text == "" {
		return request
	}
	return request + "\n\n" + text
}

// strictKeywords are those that the strict modes of both OpenAI and Anthropic take.
var strictKeywords = []string{
	"$schema", "$ref", "$defs", "definitions", "title", "description", "type", "enum", "const", "anyOf", "items",
	"properties", "required", "additionalProperties",
}

// IsStrict reports whether the vendors' APIs can enforce a schema, and so do not refuse it: it describes an object,
// uses only plain keywords, and each of its objects requires all its properties and allows no other.
func IsStrict(schema json.RawMessage) bool {
	root := gjson.ParseBytes(schema)
	return root.Get("type").Str == "object" && isStrict(root)
}

func isStrict(schema gjson.Result) bool {
	if !schema.IsObject() {
		return false
	}
	keywords := schema.Map()
	for keyword := range keywords {
		if !slices.Contains(strictKeywords, keyword) {
			return false
		}
	}
	hasType := func(name string) bool {
		return slices.ContainsFunc(keywords["type"].Array(), func(kind gjson.Result) bool { return kind.Str == name })
	}
	isClosed := keywords["additionalProperties"].Type == gjson.False &&
		len(keywords["required"].Array()) == len(keywords["properties"].Map())
	isTyped := keywords["type"].Exists() || keywords["$ref"].Exists() || keywords["anyOf"].Exists()
	if !isTyped || hasType("object") && !isClosed || hasType("array") && !isStrict(keywords["items"]) {
		return false
	}
	strict := true
	for _, keyword := range []string{"properties", "anyOf", "$defs", "definitions"} {
		keywords[keyword].ForEach(func(_, member gjson.Result) bool {
			strict = strict && isStrict(member)
			return strict
		})
	}
	return strict
}
