package clisettings_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

func TestPipeInPlaceOfSettingsIsNoHang(t *testing.T) {
	path := filepath.Join(t.TempDir(), "settings")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := clisettings.Read(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}

func serverOffer(server backends.MCPServer) clisettings.Offer {
	var offer clisettings.Offer
	offer.AddServers([]backends.MCPServer{server}, func(server, tool string) string {
		return "mcp__" + server + "__" + tool
	})
	return offer
}

func TestMatcherCountsOnlyIfItCanMatchAnOfferedTool(t *testing.T) {
	offers := map[string]clisettings.Offer{
		"nothing": {},
		"files":   {Tools: []string{"Read", "NotebookEdit"}},
		"own":     {AllOwnTools: true},
		"bridge":  serverOffer(backends.MCPServer{Name: "bridge", Tools: []backends.BridgeTool{{Name: "ping"}}}),
		"server":  serverOffer(backends.MCPServer{Name: "git-hub"}),
	}
	for matcher, want := range map[string]string{
		"":                        "files own bridge server",
		"*":                       "files own bridge server",
		"^(?!Bash)":               "files own bridge server",
		"Edit|Write":              "own",
		"Bash, Read":              "files own",
		"^Notebook":               "files own",
		"mcp__.*":                 "bridge server",
		"mcp__git__.*":            "",
		"mcp__(lab|git_hub)__.*":  "server",
		"mcp__git-hub__push":      "server",
		"mcp__bridge__other":      "",
		"mcp__lab__.*|.*delete.*": "own server",
	} {
		for name, offer := range offers {
			if got := offer.MayMatch(matcher); got != strings.Contains(want, name) {
				t.Errorf("%q with the offer %q gave %t", matcher, name, got)
			}
		}
	}
}

func FuzzPatternThatMatchesAServersToolIsNeverRuledOut(f *testing.F) {
	for _, pattern := range []string{"^mcp__s__(a|b)", "(?i)MCP", "x|^$|_s_", "(^m|^n)cp.*l$", "o{2}"} {
		f.Add(pattern, "tool")
	}
	offer := serverOffer(backends.MCPServer{Name: "s"})
	f.Fuzz(func(t *testing.T, pattern, tool string) {
		matches, _ := regexp.MatchString(strings.TrimSpace(pattern), "mcp__s__"+tool)
		usualName := !strings.Contains(tool, "mcp_") && !strings.Contains(tool, "^")
		if !offer.MayMatchPattern(pattern, nil) && matches && usualName {
			t.Errorf("%q matches the tool %q", pattern, tool)
		}
	})
}
