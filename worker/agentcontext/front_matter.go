package agentcontext

import (
	"errors"
	"maps"
	"regexp"
	"strings"

	"github.com/titanous/json5"
	"go.yaml.in/yaml/v4"
)

var (
	frontMatterPattern = regexp.MustCompile(`(?s)^\s*---[ \t]*(\n.*?)\n---+[ \t]*(?:\n|$)`)
	keyLinePattern     = regexp.MustCompile(`(?m)^([\pL\pN_-]+):`)
)

// frontMatter holds the keys at the top of a SKILL.md.
type frontMatter map[string]yaml.Node

// readFrontMatter returns a SKILL.md's keys, and the text to give a CLI.
//
// Many published skills are not quite YAML, as when a description holds ": ". Each of their keys is then read by
// itself. The text gets those keys back as true YAML, so that a CLI cannot find anything in it that was not checked.
func readFrontMatter(text string) (front frontMatter, mended string, _ error) {
	match := frontMatterPattern.FindStringSubmatch(text)
	if match == nil {
		return nil, "", errors.New("no front matter; start the file with name and description between two lines of ---")
	}
	block := match[1]
	if yaml.Unmarshal([]byte(block), &front) == nil {
		return front, text, nil
	}
	front = frontMatter{}
	keyLines := keyLinePattern.FindAllStringSubmatchIndex(block, -1)
	for index, at := range keyLines {
		end := len(block)
		if index+1 < len(keyLines) {
			end = keyLines[index+1][0]
		}
		// The part may go on with keys of other forms, such as quoted ones.
		var keys frontMatter
		if yaml.Unmarshal([]byte(block[at[0]:end]), &keys) != nil {
			keys = frontMatter{block[at[2]:at[3]]: looseValue(block[at[1]:end])}
		}
		maps.Copy(front, keys)
	}
	rewritten, err := yaml.Marshal(front)
	return front, "---\n" + string(rewritten) + "---\n" + text[len(match[0]):], err
}

// looseValue reads what follows a key's colon as plain text.
func looseValue(source string) yaml.Node {
	source = strings.TrimSpace(source)
	if len(source) > 1 && strings.ContainsAny(source[:1], `"'`) && source[0] == source[len(source)-1] {
		source = source[1 : len(source)-1]
	}
	return yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: source, Style: yaml.DoubleQuotedStyle}
}

// line returns a key's value as one line of text, also where YAML took it for a list or a map, as in "[draft] Plans".
func (f frontMatter) line(key string) string {
	node := f[key]
	return strings.Join(strings.Fields(textOf(&node)), " ")
}

func textOf(node *yaml.Node) string {
	if node.Tag == "!!null" {
		return ""
	}
	texts := []string{node.Value}
	for _, part := range node.Content {
		texts = append(texts, textOf(part))
	}
	return strings.Join(texts, " ")
}

// object returns a key's value, which authors also write as JSON5 inside a string.
func (f frontMatter) object(key string) yaml.Node {
	node := f[key]
	var parsed map[string]any
	if node.Kind == yaml.ScalarNode && json5.Unmarshal([]byte(node.Value), &parsed) == nil {
		_ = node.Encode(parsed) // Whatever JSON holds can be encoded.
	}
	return node
}
