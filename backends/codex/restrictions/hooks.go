package restrictions

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

const hooksFile = "hooks.json"

// hookSettings is the "hooks" of a config.toml or hooks.json, with only the events that can stop a tool call.
type hookSettings struct {
	PreToolUse        []hookGroup `json:"PreToolUse,omitempty" toml:"PreToolUse,omitempty"`
	PermissionRequest []hookGroup `json:"PermissionRequest,omitempty" toml:"PermissionRequest,omitempty"`
	// State says which hooks the user has trusted or turned off. Each key starts with the path of the hook's file.
	State map[string]table `json:"-" toml:"state,omitempty"`
}

// hookGroup lists the hooks for the tools that its matcher selects.
type hookGroup struct {
	Matcher *string `json:"matcher,omitempty" toml:"matcher,omitempty"`
	Hooks   []table `json:"hooks" toml:"hooks"`
}

func (g hookGroup) matcher() string {
	if g.Matcher == nil {
		return ""
	}
	return *g.Matcher
}

// hooksJSON is a hooks.json.
type hooksJSON struct {
	Hooks hookSettings `json:"hooks"`
}

// hooks are the hooks that a process runs: those before a tool call, from the user's own home.
//
// PermissionRequest hooks are left out. Codex runs them for a call that needs approval. Without the worker's approvals
// every such call is refused, and with them the hook is.
type hooks struct {
	// on says that the user or the machine has a hook for an offered tool. Codex loads the machine's by itself.
	on bool
	// The groups keep their file and their order, since Codex files the user's trust under both.
	fromSettings, fromHooksFile []hookGroup
	// state is hookSettings.State, with keys that start at the user's home.
	state    map[string]table
	userHome string
	// decidesApprovals is the path of a file with a PermissionRequest hook for an offered tool, if there is one.
	decidesApprovals string
}

// readHooks returns the hooks to run. It fails for one that guards an offered tool and cannot run.
func readHooks(layers []layer, folders []string, userHome string, offer clisettings.Offer) (hooks, error) {
	found := hooks{userHome: userHome, state: map[string]table{}}
	for _, l := range layers {
		turnedOff := l.Features["hooks"] == false || l.Features["codex_hooks"] == false
		if turnedOff && filepath.Dir(l.path) == userHome {
			return hooks{}, nil
		}
	}
	for _, l := range layers {
		if err := found.add(l.Hooks, l.path, offer); err != nil {
			return hooks{}, err
		}
	}
	for _, folder := range folders {
		var file hooksJSON
		path := filepath.Join(folder, hooksFile)
		if err := clisettings.DecodeJSON(path, &file); err != nil {
			return hooks{}, err
		}
		if err := found.add(file.Hooks, path, offer); err != nil {
			return hooks{}, err
		}
	}
	if !found.on {
		return hooks{decidesApprovals: found.decidesApprovals}, nil
	}
	return found, nil
}

// add takes the hooks of the file at path.
func (h *hooks) add(settings hookSettings, path string, offer clisettings.Offer) error {
	guards := func(group hookGroup) bool { return len(group.Hooks) > 0 && offer.MayMatch(group.matcher()) }
	guardsCalls := slices.ContainsFunc(settings.PreToolUse, guards)
	h.on = h.on || guardsCalls
	if slices.ContainsFunc(settings.PermissionRequest, guards) {
		h.decidesApprovals = path
	}
	switch folder := filepath.Dir(path); {
	case folder == systemFolder:
	case folder == h.userHome:
		return h.addUserHooks(settings, path, guards)
	case guardsCalls:
		return h.refuseWorkspaceHook("PreToolUse", path)
	case slices.ContainsFunc(settings.PermissionRequest, guards):
		return h.refuseWorkspaceHook("PermissionRequest", path)
	}
	return nil
}

// refuseWorkspaceHook returns the error for a workspace's hook. A model may have written that hook, so it must not run,
// and the tool must not run without it.
func (h *hooks) refuseWorkspaceHook(event, path string) error {
	return fmt.Errorf("hooks.%s in %s cannot be honoured, since a workspace's hooks never run; "+
		"move it to %s, or remove it", event, path, filepath.Join(h.userHome, hooksFile))
}

func (h *hooks) addUserHooks(settings hookSettings, path string, guards func(hookGroup) bool) error {
	groups := slices.Clone(settings.PreToolUse)
	for i, group := range groups {
		switch {
		case !guards(group):
			groups[i].Hooks = []table{}
		case strings.Contains(fmt.Sprint(group.Hooks), HomeVariable):
			return fmt.Errorf("hooks.PreToolUse in %s cannot be honoured: %s names a private folder under Turnpike; "+
				"write the path out", path, HomeVariable)
		}
	}
	if filepath.Base(path) == hooksFile {
		h.fromHooksFile = groups
	} else {
		h.fromSettings = append(h.fromSettings, groups...)
	}
	for key, state := range settings.State {
		for _, home := range []string{h.userHome, clisettings.RealPath(h.userHome)} {
			if name, inHome := strings.CutPrefix(key, home+"/"); inHome {
				h.state[name] = state
			}
		}
	}
	return nil
}

// install puts the hooks into a private home and its settings, together with the user's trust in them.
func (h hooks) install(home string, settings table) error {
	if !h.on {
		return nil
	}
	state := map[string]table{}
	for name, value := range h.state {
		state[home+"/"+name] = value
	}
	settings["features"].(table)["hooks"] = true
	settings["hooks"] = hookSettings{PreToolUse: h.fromSettings, State: state}
	return clihome.WriteJSON(filepath.Join(home, hooksFile), hooksJSON{hookSettings{PreToolUse: h.fromHooksFile}})
}

// HookList is the result of hooks/list.
type HookList struct {
	Data []struct {
		Hooks []struct {
			SourcePath, TrustStatus string
			Enabled                 bool
		}
	}
}

// HasHooks reports whether a process with these restrictions runs any hook.
func (s *Set) HasHooks() bool { return s.hooks.on }

// CheckHooks returns an error unless Codex will run each of the user's hooks that is not turned off. Codex silently
// skips one that it cannot parse, or that the user has not trusted since its last change. home is the private one.
func (s *Set) CheckHooks(list HookList, home string) error {
	h := s.hooks
	missing := 0
	for _, group := range slices.Concat(h.fromSettings, h.fromHooksFile) {
		missing += len(group.Hooks)
	}
	for _, folder := range list.Data {
		for _, hook := range folder.Hooks {
			if filepath.Dir(hook.SourcePath) != home {
				continue
			}
			missing--
			if hook.Enabled && hook.TrustStatus != "trusted" {
				source := filepath.Join(h.userHome, filepath.Base(hook.SourcePath))
				return fmt.Errorf("hooks.PreToolUse in %s has a hook that you have not trusted; "+
					"trust it or turn it off with /hooks in codex", source)
			}
		}
	}
	if missing > 0 {
		return fmt.Errorf("codex would skip a hook of hooks.PreToolUse in %s; /hooks in codex says why", h.userHome)
	}
	return nil
}
