package policy_test

import (
	"fmt"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func describe(tools policy.Tools) string {
	text := string(tools.Policy)
	if tools.Ask != backends.AskNever {
		text += " " + string(tools.Ask)
	}
	if len(tools.Allow) > 0 {
		text += " list"
	}
	if tools.AsksPerson {
		text += " person"
	}
	return text
}

func TestTheTableOfTools(t *testing.T) {
	t.Parallel()
	const listed, asked, both = "allowlist commands list", "allowlist commands person", "allowlist commands list person"
	const always = "allowlist always person"
	for _, row := range []struct{ security, ask, plain, optedIn, withList, withBoth string }{
		{"deny", "off", "deny", "deny", "deny", "deny"},
		{"deny", "on-miss", "deny", "deny", "deny", "deny"},
		{"", "always", "deny", "deny", "deny", "deny"},
		{"allowlist", "", "allowlist", "allowlist", listed, listed},
		{"allowlist", "off", "allowlist", "allowlist", listed, listed},
		{"allowlist", "on-miss", "allowlist", asked, listed, both},
		{"allowlist", "always", "deny", always, "deny", always},
		{"full", "", "allowlist", "allowlist", listed, listed},
		{"full", "off", "full", "full", "full commands list", "full commands list"},
		{"full", "on-miss", "allowlist", asked, listed, both},
		{"full", "always", "deny", always, "deny", always},
	} {
		const file = `{tools: {exec: {security: %q, ask: %q}}, agents: {list: [{id: "a"}, ` +
			`{id: "listed", tools: {exec: {allow: ["ls"]}}}]}}`
		c := load(t, fmt.Sprintf(file, row.security, row.ask))
		of := func(agent string, asks bool, mode policy.Mode) string {
			return describe(policy.ToolsOf(c.Agents[agent], backends.Traits{Confined: true, Asks: asks}, mode))
		}
		optedIn := policy.Mode{Approvals: true}
		got := row
		got.plain, got.optedIn = of("a", true, policy.Mode{}), of("a", true, optedIn)
		got.withList, got.withBoth = of("listed", true, policy.Mode{}), of("listed", true, optedIn)
		check.Equal(t, got, row)
		// A backend that cannot ask gets nothing from the opt-in, and no tools where a list would go unchecked.
		check.Equal(t, of("a", false, optedIn), row.plain)
		check.Equal(t, of("listed", false, optedIn), "deny")
		check.Equal(t, of("listed", true, policy.Mode{Stateless: true, Approvals: true}), "deny")
	}
}

func TestAnAgentsOwnListReplacesTheSharedOne(t *testing.T) {
	t.Parallel()
	c := load(t, `{tools: {exec: {security: "allowlist", allow: ["ls"]}},
		agents: {list: [{id: "shared"}, {id: "none", tools: {exec: {allow: []}}}]}}`)
	for agent, want := range map[string]string{"shared": "allowlist commands list", "none": "allowlist commands"} {
		check.Equal(t, describe(policy.ToolsOf(c.Agents[agent], backends.Traits{Asks: true}, policy.Mode{})), want)
	}
}

func TestApprovalsGiveNoToolsBesideARestrictionThatIsNotEnforced(t *testing.T) {
	t.Parallel()
	c := load(t, `{tools: {deny: ["exec"], exec: {security: "full", ask: "always"}}}`)
	tools := policy.ToolsOf(c.Agents["main"], backends.Traits{Asks: true}, policy.Mode{Approvals: true})
	check.Equal(t, describe(tools), "deny")
}

// traitsDriver is a driver that is only asked for its traits.
type traitsDriver struct {
	backends.Driver
	traits backends.Traits
}

func (d traitsDriver) Traits() backends.Traits { return d.traits }

func TestWhoMayUseAnAgentsTools(t *testing.T) {
	t.Parallel()
	belowFull := func(policy backends.Policy) bool { return policy != backends.PolicyFull }
	var plugins []backends.Backend
	for id, traits := range map[string]backends.Traits{
		"open":    {Confined: true, Asks: true},
		"rules":   {Confined: true, Asks: true, Hides: belowFull},
		"sandbox": {Confined: true, Asks: true, Hides: belowFull, ConfinesCommands: true},
		"api":     {Confined: true, TakesHistory: true},
		"custom":  {},
	} {
		newDriver := func(backends.Config) backends.Driver { return traitsDriver{traits: traits} }
		plugins = append(plugins, backends.Backend{ID: id, NewDriver: newDriver})
	}
	const (
		granted, needsGrant, needsSetting = `agents: ["main"]`, "accounts.web.agents", "accounts.web.mayReadWorkerFiles"
		edits, always                     = `security: "allowlist"`, `security: "full", ask: "always"`
		listed, asks                      = edits + `, allow: ["make"]`, edits + `, ask: "on-miss"`
	)
	for _, test := range []struct {
		exec, account, provider string
		approvals               bool
		refusal                 string
	}{
		{always, "", "sandbox", false, ""},
		{always, "", "sandbox", true, needsGrant},
		{always, "approve: true, mayReadWorkerFiles: true", "sandbox", true, needsGrant},
		{always, "", "api", true, ""},
		{edits, granted, "open", false, needsSetting},
		{edits, granted + ", mayReadWorkerFiles: true", "open", false, ""},
		{edits, granted, "rules", false, ""},
		{edits, granted, "api", false, ""},
		{"", granted, "custom", false, needsSetting},
		{listed, granted, "rules", false, needsSetting},
		{listed, granted, "sandbox", false, ""},
		{asks, granted, "rules", true, ""},
		{asks, granted + ", approve: true", "rules", false, ""},
		{asks, granted + ", approve: true", "rules", true, needsSetting},
		{asks, granted + ", approve: true", "sandbox", true, ""},
		{`security: "full", ask: "off"`, granted, "sandbox", false, needsSetting},
		{listed, granted + ", mayReadWorkerFiles: true", "custom", false, "cannot be enforced on custom"},
	} {
		c := load(t, `{tools: {exec: {`+test.exec+`}}, accounts: {web: {`+test.account+`}}}`, plugins...)
		request := turn.Request{Model: test.provider + "/m", Approvals: test.approvals}
		if _, _, err := policy.Route(c, "web", request); test.refusal != "" {
			check.Mentions(t, err, test.refusal)
		} else if err != nil {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestWhichTurnsNeedTheirWorkspaceToThemselves(t *testing.T) {
	t.Parallel()
	c := load(t, `{agents: {
		defaults: {cliBackends: {
			custom: {command: "custom"}, harmless: {command: "text", sideEffects: false},
			editing: {command: "claude", args: ["--permission-mode", "acceptEdits"]},
		}},
		list: [
			{id: "chat"}, {id: "reader", workspace: "/srv"}, {id: "editor", tools: {exec: {security: "allowlist"}}},
			{id: "asker", tools: {exec: {security: "full", ask: "always"}}},
		],
	}}`)
	for _, test := range []struct {
		agent, provider string
		mode            policy.Mode
		want            bool
	}{
		{"reader", "claude-cli", policy.Mode{}, false},
		{"editor", "claude-cli", policy.Mode{}, true},
		{"editor", "claude-cli", policy.Mode{Stateless: true}, false},
		{"asker", "claude-cli", policy.Mode{}, false},
		{"asker", "claude-cli", policy.Mode{Approvals: true}, true},
		{"editor", "harmless", policy.Mode{}, false},
		{"chat", "custom", policy.Mode{}, false},
		{"reader", "custom", policy.Mode{Stateless: true}, true},
		{"editor", "custom", policy.Mode{}, true},
		{"chat", "editing", policy.Mode{}, true},
	} {
		if policy.Writes(c, c.Agents[test.agent], test.provider, test.mode) != test.want {
			t.Errorf("%+v", test)
		}
	}
}
