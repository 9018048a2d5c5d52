package schema

import (
	"regexp"
	"regexp/syntax"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// maxLinearBytes is the longest pattern for Go's engine, and maxLinearSize the size of all of a schema's programs
	// there. That engine writes out each repeat, so a few kilobytes of patterns could take gigabytes.
	maxLinearBytes = 2 << 10
	maxLinearSize  = 100_000
)

var (
	// foldsCase finds the flag with which Go's parser takes milliseconds for one wide range of characters.
	foldsCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	// unused stands for a pattern of a schema that is only being checked.
	unused = regexp.MustCompile(``)
)

// compilePattern prefers Go's engine, whose time to match is linear. It lacks the lookahead that common schemas use,
// such as zod's for an email address. Those patterns get an engine that backtracks, and so do the ones that are too
// costly to compile. The limit is nil if the pattern will not be used.
func (l *workLimit) compilePattern(pattern string) (jsonschema.Regexp, error) {
	compiled, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if l == nil && err == nil {
		return unused, nil
	}
	if parsed := parseLinear(pattern); parsed != nil {
		if l == nil {
			return unused, nil
		}
		if size := programSize(parsed); l.linearSize+size <= maxLinearSize {
			l.linearSize += size
			return regexp.Compile(pattern)
		}
	}
	return backtracking{pattern: compiled, limit: l}, err
}

// parseLinear returns nil for a pattern that does not suit Go's engine.
func parseLinear(pattern string) *syntax.Regexp {
	if len(pattern) > maxLinearBytes || foldsCase.MatchString(pattern) {
		return nil
	}
	parsed, _ := syntax.Parse(pattern, syntax.Perl) // It is nil after an error.
	return parsed
}

// programSize estimates the instructions of a pattern with its repeats written out.
func programSize(pattern *syntax.Regexp) int {
	size := 1 + len(pattern.Rune)/2
	for _, part := range pattern.Sub {
		size += programSize(part)
	}
	return size * max(pattern.Min, pattern.Max, 1)
}
