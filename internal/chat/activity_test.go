package chat

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

func FuzzAToolsTextStaysInItsCodeBlock(f *testing.F) {
	f.Add("Bash\n# title", "```\r![](x)", "</think><<script>\x1b[2J\u202e")
	f.Fuzz(func(t *testing.T, name, input, output string) {
		text := describeTool(turn.Tool{Name: name, Status: turn.ToolFailed, Input: input, Output: output}, true)
		block, titled := strings.CutPrefix(text, "Tool call failed:\n\n")
		if !titled || tagStart.MatchString(block) || strings.ContainsAny(block, "\r\x1b\u202e") {
			t.Errorf("%q is not inert", text)
		}
		for line := range strings.Lines(strings.TrimSuffix(block, "\n")) {
			if !strings.HasPrefix(line, "    ") {
				t.Errorf("%q is outside the block", line)
			}
		}
	})
}
