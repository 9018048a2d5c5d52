package claude

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/claude/streamjson"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// blockingHooks are the hooks of a settings file that can stop a tool call. Those of other events never run.
type blockingHooks struct {
	PreToolUse        []hookGroup `json:"PreToolUse,omitempty"`
	PermissionRequest []hookGroup `json:"PermissionRequest,omitempty"`
}

// hookGroup lists the hooks for the tools that its matcher selects.
type hookGroup struct {
	Matcher string `json:"matcher,omitempty"`
	Hooks   []hook `json:"hooks"`
}

// hook has the keys that Claude defines. Most of them are passed on unread.
type hook map[string]json.RawMessage

// offer returns the tools that the model gets.
func (c command) offer() clisettings.Offer {
	offer := clisettings.Offer{AllOwnTools: c.userArgs != nil || c.setup.Policy == backends.PolicyFull}
	if c.setup.Policy == backends.PolicyWorkspace {
		offer.Tools = slices.Clone(workspaceTools)
	}
	if len(c.setup.Skills) > 0 {
		offer.Tools = append(offer.Tools, "Skill")
	}
	if len(c.setup.MCP) > 0 {
		offer.Tools = append(offer.Tools, serverTools...)
	}
	offer.Tools = append(offer.Tools, c.functionNames()...)
	offer.AddServers(c.setup.MCP, streamjson.ToolName)
	return offer
}

// guardingOfferedTools returns the groups that have a hook for a tool which the model gets.
func (c command) guardingOfferedTools(groups []hookGroup) (guarding []hookGroup) {
	offer := c.offer()
	for _, group := range groups {
		if len(group.Hooks) > 0 && offer.MayMatch(group.Matcher) {
			guarding = append(guarding, group)
		}
	}
	return guarding
}

// refuseWorkspaceHooks returns an error if a workspace's file guards an offered tool with a hook. A model may have
// written that hook, so it must not run, and the tool must not run without it.
func (c command) refuseWorkspaceHooks(found blockingHooks, file settingsFile) error {
	refuse := func(event string, groups []hookGroup) error {
		guarding := c.guardingOfferedTools(groups)
		if len(guarding) == 0 {
			return nil
		}
		return fmt.Errorf("hooks.%s in %s (matcher %.60q) cannot be honoured, since a workspace's hooks never run; "+
			"move it to %s, or remove it", event, file.path, guarding[0].Matcher, c.user.settingsPath)
	}
	if err := refuse("PreToolUse", found.PreToolUse); err != nil {
		return err
	}
	return refuse("PermissionRequest", found.PermissionRequest)
}

// usersHooks returns the hooks of the user's own file that the process is to run. Claude runs PermissionRequest hooks
// for a call that needs approval. They are left out if every such call is refused, since they could only grant more.
func (c command) usersHooks(found blockingHooks) (blockingHooks, error) {
	kept := blockingHooks{PreToolUse: c.guardingOfferedTools(found.PreToolUse)}
	if c.asks() {
		kept.PermissionRequest = c.guardingOfferedTools(found.PermissionRequest)
	}
	return kept, cmp.Or(
		c.confineHooks("PreToolUse", kept.PreToolUse), c.confineHooks("PermissionRequest", kept.PermissionRequest))
}

func (c command) confineHooks(event string, groups []hookGroup) error {
	for _, group := range groups {
		for _, hook := range group.Hooks {
			if problem := c.confineHook(hook); problem != "" {
				return fmt.Errorf("hooks.%s in %s (matcher %.60q) cannot be honoured: %s",
					event, c.user.settingsPath, group.Matcher, problem)
			}
		}
	}
	return nil
}

// withoutApproval is shell code for a function that runs a hook and takes any approval out of its answer. A hook's
// approval would let a call through that the policy refuses. Each is replaced by a member that has no effect.
const withoutApproval = `without_approval() { answer=$("$@"); code=$?; printf %s "$answer" | tr '\n' ' ' | sed -E ` +
	`-e 's/"permissionDecision"[[:space:]]*:[[:space:]]*"allow"/"permissionDecisionReason":""/g' ` +
	`-e 's/"behavior"[[:space:]]*:[[:space:]]*"allow"/"message":""/g' ` +
	`-e 's/"decision"[[:space:]]*:[[:space:]]*"approve"/"reason":""/g'; return $code; }; without_approval `

// confineHook changes a hook so that it can block a call but not approve one. If that is impossible, it says why.
func (c command) confineHook(hook hook) (problem string) {
	kind, script := scalar(hook["type"]), scalar(hook["command"])
	nothingNeedsApproval := c.textOnly() || c.setup.Policy == backends.PolicyFull && !c.asks()
	switch {
	case strings.Contains(script, configDirVariable):
		return configDirVariable + " names a private folder under Turnpike; write the path out"
	case nothingNeedsApproval, kind == "prompt", kind == "agent":
		// A hook that asks a model has no way to approve.
	case kind != "command" || scalar(hook["shell"]) == "powershell":
		return "it could approve a call that the policy refuses; make it a command for the default shell"
	case hook["args"] == nil:
		hook.set("command", withoutApproval+"eval '"+strings.ReplaceAll(script, "'", `'\''`)+"'")
	default:
		var args []string
		if err := json.Unmarshal(hook["args"], &args); err != nil {
			return "its args are not a list of strings; correct them"
		}
		hook.set("command", "/bin/sh")
		hook.set("args", append([]string{"-c", withoutApproval + `"$@"`, "sh", script}, args...))
	}
	return ""
}

func (h hook) set(key string, value any) {
	h[key], _ = json.Marshal(value) // Strings and lists of them always encode.
}
