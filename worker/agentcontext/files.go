package agentcontext

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/config"
)

const largestContextBytes = 8 << 20

// contextFiles returns the workspace's files as a section of the prompt. Earlier files have first call on the total budget.
func (d *draft) contextFiles(agent config.Agent) string {
	var sections []string
	remaining := agent.TotalChars
	for _, name := range []string{"AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "TOOLS.md", "BOOTSTRAP.md", "MEMORY.md", "HEARTBEAT.md"} {
		if !d.operator && (name == "USER.md" || name == "MEMORY.md") {
			continue
		}
		text := strings.TrimSpace(d.readWatched(d.workspace, name, largestContextBytes))
		if text == "" {
			continue
		}
		fitted := shorten(text, min(agent.FileChars, remaining))
		if fitted != text {
			d.report(fmt.Errorf("%s in %s is cut to fit the prompt; shorten it, or raise bootstrapMaxChars and bootstrapTotalMaxChars", name, d.workspace))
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

// shorten fits text into budget characters: three parts head to one part tail, around a notice.
func shorten(text string, budget int) string {
	const notice = "\n\n[... cut here to fit ...]\n\n"
	if utf8.RuneCountInString(text) <= budget {
		return text
	}
	room := budget - len(notice)
	if room <= 0 {
		return ""
	}
	characters, tail := []rune(text), room/4
	return string(characters[:room-tail]) + notice + string(characters[len(characters)-tail:])
}
