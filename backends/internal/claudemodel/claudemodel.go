// Package claudemodel knows what Anthropic's API takes for each version of Claude. The same rules hold whether a
// request goes there directly or through Claude Code.
package claudemodel

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// The versions of Claude, as major*100 + minor, from which the API's rules change.
const (
	FirstThinking   = 307
	FirstWithSchema = 405
	FirstAdaptive   = 406
	// FirstUnsampled takes no sampling settings, hides its thinking unless asked, and knows the effort xhigh.
	FirstUnsampled = 407
	// FirstThinkingUnasked thinks unless it is told not to.
	FirstThinkingUnasked = 500
	// FirstAlwaysThinking cannot be told that, and refuses a forced choice.
	FirstAlwaysThinking = 505
)

// versioned also finds the version in a gateway's name for a model, and does not take a date for a minor version.
var versioned = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d\d?)\b)?`)

// Version returns the version whose rules a model follows, or 0 if its name shows none.
func Version(name string) int {
	name = strings.ToLower(name)
	match := versioned.FindStringSubmatch(name)
	switch {
	case strings.Contains(name, "claude-fable"), strings.Contains(name, "claude-mythos"):
		return FirstAlwaysThinking
	case match == nil:
		return 0
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // None is 0.
	if version := major*100 + minor; version != FirstAlwaysThinking || !strings.Contains(name, "haiku") {
		return version
	}
	return FirstThinkingUnasked
}

// CanEnforce reports whether the API takes a schema, for a model from FirstWithSchema on.
func CanEnforce(schema json.RawMessage) bool {
	mayBeRecursive := bytes.Contains(schema, []byte(`"$ref"`)) // The API refuses one that is.
	return backends.IsStrict(schema) && !mayBeRecursive
}
