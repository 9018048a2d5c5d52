package agentcontext

import (
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/config"
)

const largestContextBytes = 8 << 20

// contextFileNames lists the workspace's files that go into the system prompt, in order.
var contextFileNames = []string{
	"AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "TOOLS.md", "BOOTSTRAP.md", "MEMORY.md", "HEARTBEAT.md",
}

// contextFiles returns the workspace's files as a section of the system prompt. If they exceed the total budget, the
// later ones are cut.
func (b *builder) contextFiles(agent config.Agent) string {
	var sections []string
	remaining := agent.TotalChars
	for _, name := range contextFileNames {
		// These two are about the operator, and other accounts must not read them.
		if !b.key.operator && (name == "USER.md" || name == "MEMORY.md") {
			continue
		}
		text := strings.TrimSpace(b.readTracked(b.key.workspace, name, largestContextBytes))
		if text == "" {
			continue
		}
		fitted := shorten(text, min(agent.FileChars, remaining))
		if fitted != text {
			b.reportf("%s in %s is cut to fit the prompt; "+
				"shorten it, or raise bootstrapMaxChars and bootstrapTotalMaxChars", name, b.key.workspace)
		}
		if fitted != "" {
			remaining -= utf8.RuneCountInString(fitted)
			sections = append(sections, "## "+name, fitted)
		}
	}
	if sections == nil {
		return ""
	}
	return "# Workspace context\n\n" + paragraphs(sections...)
}

// shorten fits text into budget characters. It keeps the start and the end, in the ratio 3 to 1, and marks the cut.
func shorten(text string, budget int) string {
	const marker = "\n\n[... cut here to fit ...]\n\n"
	if utf8.RuneCountInString(text) <= budget {
		return text
	}
	capacity := budget - len(marker)
	if capacity <= 0 {
		return ""
	}
	characters := []rune(text)
	tail := capacity / 4
	return string(characters[:capacity-tail]) + marker + string(characters[len(characters)-tail:])
}
