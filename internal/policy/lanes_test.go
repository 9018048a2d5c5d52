package policy_test

import (
	"testing"

	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestProvidersAndPinnedAgentsHaveLanes(t *testing.T) {
	t.Parallel()
	widths := policy.LaneWidths(load(t, `{agents: {
		defaults: {cliBackends: {serial: {command: "serial"}, "codex-cli": {maxConcurrent: 3}}},
		list: [
			{id: "unpinned"},
			{id: "reader", workers: ["w"]},
			{id: "writer", workers: ["w"], tools: {exec: {security: "allowlist"}}},
		],
	}}`))
	for lane, want := range map[string]int{"claude-cli": 0, "serial": 1, "codex-cli": 3, "@reader": 0, "@writer": 1} {
		if got, ok := widths[lane]; !ok || got != want {
			t.Errorf("the lane %s has width %d, want %d (it exists: %t)", lane, got, want, ok)
		}
	}
	_, hasLane := widths["@unpinned"]
	check.Equal(t, hasLane, false)
}
