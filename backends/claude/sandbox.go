package claude

import (
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends/internal/clisettings"
)

// sandbox holds the settings with which Claude confines its shell.
type sandbox struct {
	Enabled bool `json:"enabled"`
	// AutoAllow is written as false, since Claude would otherwise run any command unasked, whatever the policy.
	AutoAllow         bool     `json:"autoAllowBashIfSandboxed"`
	FailIfUnavailable *bool    `json:"failIfUnavailable,omitempty"`
	AllowUnsandboxed  *bool    `json:"allowUnsandboxedCommands,omitempty"`
	ExcludedCommands  []string `json:"excludedCommands,omitempty"`
	Filesystem        struct {
		DenyRead   []string `json:"denyRead,omitempty"`
		DenyWrite  []string `json:"denyWrite,omitempty"`
		AllowRead  []string `json:"allowRead,omitempty"`
		AllowWrite []string `json:"allowWrite,omitempty"`
	} `json:"filesystem,omitzero"`
	Network struct {
		Denied  []string `json:"deniedDomains,omitempty"`
		Allowed []string `json:"allowedDomains,omitempty"`
		Strict  bool     `json:"strictAllowlist,omitempty"`
	} `json:"network,omitzero"`
	Credentials struct {
		Preset    string             `json:"preset,omitempty"`
		Files     []hiddenCredential `json:"files,omitempty"`
		Variables []hiddenCredential `json:"envVars,omitempty"`
	} `json:"credentials,omitzero"`
}

type hiddenCredential struct {
	Path string `json:"path,omitempty"`
	Name string `json:"name,omitempty"`
	Mode string `json:"mode"`
}

// add takes a file's limits. Only the user's own file, which is added first, may also make exceptions.
func (s *sandbox) add(found sandbox, file settingsFile) {
	if file.isUsers() {
		// On a host without the sandbox, Claude would run commands unconfined and nobody would see its warning. So
		// that is a failure unless the user has said otherwise. An explicit true is taken below.
		s.FailIfUnavailable = new(found.FailIfUnavailable == nil)
		s.ExcludedCommands = found.ExcludedCommands
		s.Network.Allowed = found.Network.Allowed
		s.Filesystem.AllowRead = file.anchorPaths(found.Filesystem.AllowRead)
		s.Filesystem.AllowWrite = file.anchorPaths(found.Filesystem.AllowWrite)
	}
	s.Enabled = s.Enabled || found.Enabled
	if found.FailIfUnavailable != nil && *found.FailIfUnavailable {
		s.FailIfUnavailable = new(true)
	}
	if found.AllowUnsandboxed != nil && !*found.AllowUnsandboxed {
		s.AllowUnsandboxed = new(false)
	}
	s.Filesystem.DenyRead = append(s.Filesystem.DenyRead, file.anchorPaths(found.Filesystem.DenyRead)...)
	s.Filesystem.DenyWrite = append(s.Filesystem.DenyWrite, file.anchorPaths(found.Filesystem.DenyWrite)...)
	s.Network.Denied = append(s.Network.Denied, found.Network.Denied...)
	s.Network.Strict = s.Network.Strict || found.Network.Strict

	hidden := &s.Credentials
	if hidden.Preset == "" {
		hidden.Preset = found.Credentials.Preset
	}
	// Every mode but "deny" hands the secret to some hosts, so each entry gets "deny".
	for _, credential := range found.Credentials.Files {
		hidden.Files = append(hidden.Files, hiddenCredential{Path: file.anchorPath(credential.Path), Mode: "deny"})
	}
	for _, credential := range found.Credentials.Variables {
		hidden.Variables = append(hidden.Variables, hiddenCredential{Name: credential.Name, Mode: "deny"})
	}
}

// hiding returns the sandbox with these paths closed too.
func (s *sandbox) hiding(paths []string) sandbox {
	closed := *s
	closed.Filesystem.DenyRead = slices.Concat(s.Filesystem.DenyRead, paths)
	closed.Filesystem.DenyWrite = slices.Concat(s.Filesystem.DenyWrite, paths)
	return closed
}

// anchorPath makes a sandbox's path absolute. Unlike in a rule, a leading slash means the file system's root.
func (f settingsFile) anchorPath(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return path
	}
	return clisettings.Resolve(path, f.root, "")
}

func (f settingsFile) anchorPaths(paths []string) (anchored []string) {
	for _, path := range paths {
		anchored = append(anchored, f.anchorPath(path))
	}
	return anchored
}
