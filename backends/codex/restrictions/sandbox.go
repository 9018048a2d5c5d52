package restrictions

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

const (
	readOnly       = "read-only"
	workspaceWrite = "workspace-write"
	fullAccess     = "danger-full-access"
)

var (
	sandboxModes = []string{readOnly, workspaceWrite, fullAccess}
	// builtInProfiles maps Codex's own permission profiles to the modes that they equal.
	builtInProfiles = map[string]string{
		":read-only": readOnly, ":workspace": workspaceWrite, ":danger-full-access": fullAccess,
	}
	// guardedPath matches what Codex keeps read-only in a workspace, and paths that may lead out of one.
	guardedPath = lazyregexp.New(`(?:^|/)\.(?:git|codex|agents|aws|\.)(?:/|$)`)
)

// sandbox is what commands and patches may reach.
type sandbox struct {
	mode                 string
	network, excludeTemp bool
	// proxy is features.network_proxy, a switch or a table, which enforces rules about domains.
	proxy any
	// profile names the permission profile that takes the place of the mode, if any.
	profile string
	// profiles holds that profile and those that it extends.
	profiles map[string]table
	// narrowed says that the user's settings make the sandbox stricter than the policy does.
	narrowed bool

	// hides says that ownProfile is put on top of the above. The paths in the fields below are real ones.
	hides     bool
	workspace string
	hidden    []string
	// granted holds what the user's profiles grant, by path.
	granted map[string]string
}

// sandboxFor returns the strictest sandbox among the policy's and the layers'.
func sandboxFor(setup backends.Setup, layers []layer) (box sandbox, err error) {
	box.mode = workspaceWrite
	if setup.Policy == backends.PolicyFull {
		box.mode, box.network = fullAccess, true
	}
	policyMode := box.mode
	for _, l := range layers {
		selected, builtIn := builtInProfiles[l.DefaultPermissions]
		for _, mode := range []string{l.SandboxMode, selected} {
			if box.mode, err = l.stricter("sandbox_mode", mode, box.mode, sandboxModes); err != nil {
				return box, err
			}
			writesWithNetwork := mode == workspaceWrite && l.WorkspaceWrite.Network
			box.network = box.network && (mode == "" || mode == fullAccess || writesWithNetwork)
		}
		box.excludeTemp = box.excludeTemp || l.WorkspaceWrite.ExcludeTemp
		proxy := l.Features["network_proxy"]
		if box.proxy == nil && proxy != false {
			box.proxy = proxy
		}
		if l.DefaultPermissions == "" || builtIn {
			continue
		}
		if box.profile != "" && box.profile != l.DefaultPermissions {
			return box, fmt.Errorf("%s: default_permissions is %.60q, and another file's is %.60q; make them the same",
				l.path, l.DefaultPermissions, box.profile)
		}
		box.profile = l.DefaultPermissions
	}
	if !box.network {
		box.proxy = nil
	}
	box.narrowed = box.mode != policyMode || box.profile != ""
	box.workspace = clisettings.RealPath(setup.Workspace)
	return box, box.gatherProfiles(layers, setup.Workspace)
}

// gatherProfiles finds the selected profile and those that it extends, and cuts them down to the mode.
func (s *sandbox) gatherProfiles(layers []layer, workspace string) error {
	s.profiles = map[string]table{}
	for name := s.profile; name != "" && !strings.HasPrefix(name, ":") && s.profiles[name] == nil; {
		var profile table
		for _, l := range layers {
			defined, found := l.Permissions[name]
			if found && profile != nil && !reflect.DeepEqual(profile, defined) {
				return fmt.Errorf("%s: another file defines permissions.%.60s otherwise; define it in one of them",
					l.path, name)
			}
			if found {
				profile = defined
			}
		}
		if profile == nil {
			return fmt.Errorf("default_permissions in Codex's settings needs the profile %.60q; define it", name)
		}
		s.profiles[name] = s.within(profile, workspace)
		name, _ = profile["extends"].(string)
	}
	return nil
}

// within returns a profile that denies all that the given one does, and grants no more than the mode.
func (s *sandbox) within(profile table, workspace string) table {
	if s.mode == fullAccess {
		return profile
	}
	profile = maps.Clone(profile)
	delete(profile, "workspace_roots")
	if !s.network {
		delete(profile, "network")
	}
	given, _ := profile["filesystem"].(table)
	access := s.limitWrites(given, "", workspace)
	switch {
	case profile["extends"] != ":workspace":
	case s.mode == readOnly:
		profile["extends"] = ":read-only"
	default:
		// Other processes share /tmp.
		if access[":slash_tmp"] == nil {
			access[":slash_tmp"] = "read"
		}
		if s.excludeTemp && access[":tmpdir"] == nil {
			access[":tmpdir"] = "read"
		}
	}
	profile["filesystem"] = access
	return profile
}

// limitWrites turns each grant to write into one to read, unless the mode allows that write. access maps a path to a
// grant, or to a table of the paths below it.
func (s *sandbox) limitWrites(access table, prefix, workspace string) table {
	limited := table{}
	for key, grant := range access {
		path := prefix + key
		below, nested := grant.(table)
		if nested {
			grant = s.limitWrites(below, path+"/", workspace)
		} else if grant == "write" && !s.mayWrite(path, workspace) {
			grant = "read"
		}
		limited[key] = grant
	}
	return limited
}

func (s *sandbox) mayWrite(path, workspace string) bool {
	roots := []string{":workspace_roots", ":project_roots"}
	if workspace != "" {
		roots = append(roots, filepath.Clean(workspace))
	}
	if !s.excludeTemp {
		roots = append(roots, ":tmpdir")
	}
	return s.mode == workspaceWrite && slices.ContainsFunc(roots, func(root string) bool {
		rest, inside := strings.CutPrefix(path+"/", root+"/")
		return inside && !guardedPath().MatchString(rest)
	})
}

// apply adds the sandbox to the settings of a process with that private home.
func (s *sandbox) apply(settings table, home string) (err error) {
	if s.chosenProfile() == "" {
		settings["sandbox_workspace_write"] = table{
			"exclude_slash_tmp": true, "exclude_tmpdir_env_var": s.excludeTemp, "network_access": s.network,
		}
		return nil
	}
	profiles := maps.Clone(s.profiles)
	if s.hides {
		profiles[ownProfile], err = s.hidingProfile(home)
	}
	settings["default_permissions"], settings["permissions"] = s.chosenProfile(), profiles
	return err
}

func (s *sandbox) chosenProfile() string {
	if s.hides {
		return ownProfile
	}
	return s.profile
}

// ChooseSandbox selects the sandbox in the params that open a thread.
func (s *Set) ChooseSandbox(params map[string]any) {
	if profile := s.sandbox.chosenProfile(); profile != "" {
		params["permissions"] = profile
	} else {
		params["sandbox"] = s.sandbox.mode
	}
}
