package policy_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestOnlyTheWorkspaceOfAnEditingAgentIsEditable(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	inside := check.Write(t, root, "ws/file", "")
	beside := check.Write(t, root, "ws-other/file", "")
	link := filepath.Join(root, "link")
	check.Must(t, os.Symlink(inside, link))

	const edits = `{tools: {exec: {security: "allowlist"}}}`
	for _, test := range []struct {
		config, path string
		want         bool
	}{
		{edits, inside, true},
		{edits, link, true},
		{edits, beside, false},
		{`{tools: {exec: {security: "allowlist", ask: "always"}}}`, inside, true},
		{"{}", inside, false},
		{`{tools: {exec: {security: "full", ask: "off"}}}`, inside, false},
		{`{agents: {defaults: {cliBackends: {"codex-cli": {args: ["exec", "--full-auto"]}}}}}`, inside, true},
	} {
		c := load(t, test.config)
		if got := policy.Editable(c, c.Agents["main"], filepath.Join(root, "ws"), test.path); got != test.want {
			t.Errorf("%+v gave %t", test, got)
		}
	}
}
