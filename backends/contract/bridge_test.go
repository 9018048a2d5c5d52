package contract

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/agentcontext"
	"github.com/turnpike/turnpike/worker/bridge"
)

func scopeTool(name string, readOnly bool) bridge.Tool {
	return bridge.Tool{
		Name: name, Description: "Names the conversation.", ReadOnly: readOnly,
		Call: func(_ context.Context, scope bridge.Scope, _ json.RawMessage) (string, error) {
			return name + " in " + scope.Conversation, nil
		},
	}
}

// equip gives the conversation the workspace's skills and the bridge, as a worker does, and returns the latest token.
func (c *conversation) equip(tools ...bridge.Tool) (token *string) {
	traits := c.driver.Traits()
	settings := settings.Settings{
		Config: check.Write(c.t, c.home.Dir, "turnpike.json5", "{}"), DataDir: c.t.TempDir(),
	}
	loaded := must(config.Load(settings.Config, []backends.Backend{c.backend}))
	assembled := agentcontext.New(loaded, c.home.Env, zerolog.Nop()).Assemble(agentcontext.Input{
		Workspace: c.workspace, Account: turn.Operator, Traits: traits, BundleMCP: true,
	})
	if !traits.LoadsSkills {
		tools = append(tools, bridge.SkillTool(assembled.Skills))
	}
	server := bridge.New()
	c.t.Cleanup(server.Close)
	c.setup.System = assembled.System
	c.setup.Skills = assembled.Skills
	c.setup.MCP = []backends.MCPServer{must(server.Server(tools))}
	token = new(string)
	c.authorize = func(secret string) func() {
		*token = secret
		return server.Authorize(secret, bridge.Scope{Account: turn.Operator, Conversation: "the-chat"}, tools)
	}
	return token
}

func TestBridgeAndSkillsWorkUnderTheDefaultPolicy(t *testing.T) {
	onEachCLI(t, bothModes, func(t *testing.T, h *host) {
		check.Write(t, h.workspace, "skills/greet/SKILL.md",
			"---\nname: greet\ndescription: Greets-people.\n---\nSay SKILL-BODY.\n")
		check.Write(t, h.workspace, "skills/unfit/SKILL.md",
			"---\nname: unfit\ndescription: Never-eligible.\n"+
				"metadata: {openclaw: {requires: {bins: [no-such-program]}}}\n---\nNothing.\n")
		c := h.converse("chat")
		token := c.equip(scopeTool("peek", true), scopeTool("poke", false))

		first := c.say("call" + h.callBridge("peek", "{}") + h.useSkill("greet"))
		if !strings.Contains(first.Text, "peek in the-chat") || !first.request.Mentions("SKILL-BODY") {
			t.Errorf("the tool or the skill did not answer: %q", first.Text)
		}
		if !first.request.Mentions("Greets-people") || first.request.Mentions("Never-eligible") {
			t.Error("the model was not shown exactly the eligible skill")
		}
		changes := func(tool turn.Tool) bool { return tool.SideEffects }
		tools := first.Tools(turn.ToolStarted)
		if len(tools) < 2 || slices.ContainsFunc(tools, changes) {
			t.Errorf("two read-only calls show as %+v", tools)
		}

		// The token was void between the turns.
		second := c.say("call" + h.callBridge("poke", "{}"))
		if !strings.Contains(second.Text, "poke in the-chat") ||
			!slices.ContainsFunc(second.Tools(turn.ToolStarted), changes) {
			t.Errorf("the second turn gave %q, with %+v", second.Text, second.Tools(turn.ToolStarted))
		}
		if second.request.Mentions(*token) || strings.Contains(string(c.session.Journal), *token) {
			t.Error("the bridge's token is in the request or the session file")
		}
		h.expectStarts(2)
	})
}

func TestBrokenMCPServersAreNamedAndCostOnlyTheirTools(t *testing.T) {
	onEachCLI(t, []mode{warm}, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.equip(scopeTool("peek", true))
		c.setup.MCP = append(c.setup.MCP,
			backends.MCPServer{Name: "tickets", URL: h.mock.URL + "/no-such-server?key=hunter2hunter2"},
			backends.MCPServer{Name: "weather", Command: filepath.Join(h.workspace, "no-such-server")})
		for range 2 {
			got := c.say("call" + h.callBridge("peek", "{}"))
			notices := strings.Join(got.Texts(turn.EventStatus), "\n")
			if !strings.Contains(got.Text, "peek in the-chat") || len(got.Tools(turn.ToolFailed)) != 2 ||
				strings.Contains(notices, "hunter2") ||
				!strings.Contains(notices, "server tickets") || !strings.Contains(notices, "server weather") {
				t.Errorf("the turn gave %q, with the notices %s", got.Text, notices)
			}
		}
		h.expectStarts(2)
	})
}
