package output

import (
	"bytes"
	"strings"

	"github.com/turnpike/turnpike/internal/lazyregexp"
)

var (
	// logLine matches the ways in which CLIs begin or end a line about themselves.
	logLine = lazyregexp.New(`^(?:[\[({]|\d{2,4}[-:/]\d|[a-z][\w.-]*: |(?i:warn|warning|info|debug|notice|error|` +
		`deprecat\w+|load(?:ing|ed)|using|connect(?:ing|ed)|update|welcome)\b)|(?:\.\.\.|…)$`)
	// statusLine matches what is typical of a banner or a progress report, such as a version.
	statusLine = lazyregexp.New(`(?i)^(?:start|initiali[sz]|resum|check|fetch|read|shutt|sav|exit)(?:ing|ed)\b|` +
		`\bv\d+\.\d|\b\d+\.\d+\.\d|\bversion \d`)
	// personalLine matches words that are addressed to a reader.
	personalLine = lazyregexp.New(`(?i)(?:^|\s)(?:here|you|your|i|we|this|that|these|sure|okay|please|below|above|` +
		`following|hope|let)(?:$|[\s,.!'’])`)
	// sentenceLine matches the end of a sentence, the start of one, or Markdown.
	sentenceLine = lazyregexp.New(`[.:!?。：！？]\**$|^\p{Lu}\S*(?: \S+){2}|^(?:#+|[-*>]|\d+\.) `)
)

// isProse reports whether a line reads like a model's text, and not like a CLI's log or banner.
func isProse(line string) bool {
	if logLine().MatchString(line) {
		return false
	}
	return personalLine().MatchString(line) || sentenceLine().MatchString(line) && !statusLine().MatchString(line)
}

func hasProse(output []byte) bool {
	var around surroundings
	for line := range bytes.Lines(output) {
		around.read(line)
	}
	return around.hasProse
}

// surroundings follows the lines that are not records, to tell a CLI's log from a model's text.
type surroundings struct {
	// fenced says that a code fence is open, and introduces that the latest line ends in a colon.
	fenced, introduces bool
	hasProse           bool
}

func (s *surroundings) read(raw []byte) {
	line := string(bytes.TrimSpace(raw))
	if line == "" {
		return
	}
	if strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~") {
		s.fenced = !s.fenced
		s.hasProse = true
		return
	}
	plain := strings.TrimRight(line, "*")
	endsInColon := strings.HasSuffix(plain, ":") || strings.HasSuffix(plain, "：")
	s.introduces = endsInColon && !logLine().MatchString(line)
	s.hasProse = s.hasProse || isProse(line)
}

// quotes reports whether JSON on the next line would be part of the text.
func (s *surroundings) quotes() bool { return s.fenced || s.introduces }
