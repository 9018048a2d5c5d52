package pool

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
)

func TestPoolHidesEverySecretThatAFailureQuotes(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{})
	job := rig.job("c", 0, "quote plain-value login-secret config-secret skill-secret "+
		"header-secret server-secret url-secret key=query-secret")
	job.Provider.Config.Env = map[string]string{"MY_KEY": "config-secret", "REGION": "plain-value"}
	job.Setup.Env = []string{"SKILL=skill-secret"}
	job.Setup.MCP = []backends.MCPServer{
		{
			URL:     "http://me:url-secret@host/?key=query-secret",
			Headers: map[string]string{"Authorization": "Bearer header-secret"},
		},
		{Env: map[string]string{"ANY": "server-secret"}},
	}
	got := rig.fail(job).Message
	if got != "plain-value"+strings.Repeat(" [redacted]", 8) {
		t.Errorf("got %q", got)
	}
}

func TestPoolTriesALackingServerAgainInANewProcess(t *testing.T) {
	t.Parallel()
	rig := newPoolRig(t, Options{Size: 1})
	rig.run(rig.job("c", 0, "lack"), false)
	rig.run(rig.job("c", 1, "hi"), true)
	changed := rig.job("c", 2, "hi")
	changed.Setup.Model = "other"
	rig.run(changed, false)

	stale := pooledProcess{downServers: map[string]string{"weather": ""}}
	if !stale.shouldReconnect(backends.Setup{}) {
		t.Error("a process goes without a server for good")
	}
}
