package output

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/generic/output/terminal"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

var (
	stackFrame = lazyregexp.New(`(?m)^\s+at .*\n?`)
	errorLine  = lazyregexp.New(`(?im)^(?:error|fatal)\b`)
	usageLine  = lazyregexp.New(`(?i)\nusage[: ]`)
)

// Complaint picks the cause out of stderr, where it lies among warnings, stack traces and echoes of the given texts.
func Complaint(stderr string, echoed ...string) (complaint Problem) {
	stderr = stackFrame().ReplaceAllString(withoutEchoes(terminal.Render([]byte(stderr)), echoed), "")
	if usage := usageLine().FindStringIndex(stderr); usage != nil {
		stderr = stderr[:usage[0]]
	}
	if lines := errorLine().FindAllStringIndex(stderr, -1); lines != nil {
		stderr = stderr[lines[len(lines)-1][0]:]
	}
	complaint.Message = strings.TrimSpace(stderr)
	for _, r := range readDocument([]byte(stderr)).records {
		if found, ok := r.problem(); ok {
			complaint = found
		}
	}
	return complaint
}

// withoutEchoes drops the lines of stderr that repeat a line of the texts. A line of nothing but braces stays, since it
// may be part of the CLI's own JSON.
func withoutEchoes(stderr string, texts []string) string {
	lines := slices.Collect(strings.Lines(stderr))
	echoes := make(map[string]bool, len(lines))
	for _, line := range lines {
		echoes[strings.TrimSpace(line)] = false
	}
	for _, text := range texts {
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(line)
			if _, printed := echoes[line]; printed && strings.Trim(line, "{}[],") != "" {
				echoes[line] = true
			}
		}
	}
	isEcho := func(line string) bool { return echoes[strings.TrimSpace(line)] }
	return strings.Join(slices.DeleteFunc(lines, isEcho), "")
}
