package claude

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
)

const (
	projectName = "conversation"
	pluginName  = "openclaw-skills"
)

// folder is Launch.Dir, which holds all that a process writes.
type folder string

func (f folder) config() string    { return filepath.Join(string(f), "config") }
func (f folder) temp() string      { return filepath.Join(string(f), "tmp") }
func (f folder) plugin() string    { return filepath.Join(string(f), pluginName) }
func (f folder) mcpConfig() string { return filepath.Join(string(f), "mcp.json") }
func (f folder) settings() string  { return filepath.Join(f.config(), "settings.json") }
func (f folder) sessions() string  { return filepath.Join(f.config(), "projects", projectName) }

// session is the file that Claude writes for a session.
func (f folder) session(id string) string { return filepath.Join(f.sessions(), id+".jsonl") }

// portable is the copy of that file which is committed.
func (f folder) portable(id string) string { return filepath.Join(string(f), id+".jsonl") }

// fillFolder writes the files that the command line and the environment name.
func (c command) fillFolder() error {
	// Claude would tell the model the account's email address, as if it were that of whoever is chatting.
	account := maps.Clone(c.user.state.Account)
	delete(account, "emailAddress")
	state := object{}
	if account != nil {
		state["oauthAccount"] = account
	}
	return cmp.Or(
		clihome.Unprepared(os.MkdirAll(c.folder.sessions(), 0o700)),
		clihome.Unprepared(os.MkdirAll(c.folder.temp(), 0o700)),
		clihome.WriteJSON(c.folder.settings(), c.privateSettings()),
		clihome.WriteJSON(filepath.Join(c.folder.config(), ".claude.json"), state),
		// The first turn adds the servers themselves.
		clihome.WriteJSON(c.folder.mcpConfig(), object{"mcpServers": object{}}),
		c.writeSkills(),
	)
}

// privateSettings returns the one settings.json that the process is given.
func (c command) privateSettings() object {
	permissions := c.restrictions.Permissions
	permissions.Allow = c.skillReadRules()
	permissions.Ask = slices.Concat(permissions.Ask, c.askRules())
	permissions.Deny = slices.Concat(permissions.Deny, c.hidingRules())
	if c.asks() {
		permissions.Deny = append(permissions.Deny, dialogTools...)
	}
	settings := object{
		"disableAllHooks": c.isolated() && !c.runsUsersHooks(),
		// A skill's inline !`command` runs in a shell.
		"disableSkillShellExecution": c.textOnly() || c.asks() || c.restrictions.NoSkillShell,
		"enabledPlugins":             object{"cc-plugin-plugin-authoring@builtin": false},
		"permissions":                permissions,
	}
	if c.runsUsersHooks() {
		settings["hooks"] = c.restrictions.Hooks
	}
	if permissions.DefaultMode == planMode {
		// Claude would otherwise let a second model approve commands.
		settings["useAutoModeDuringPlan"] = false
	}
	if c.restrictions.Sandbox.Enabled {
		settings["sandbox"] = c.restrictions.Sandbox.hiding(c.hiddenSet().paths())
	}
	if c.restrictions.DeniedServers != nil {
		settings["deniedMcpServers"] = c.restrictions.DeniedServers
	}
	for key, value := range c.user.settings {
		settings[key] = value
	}
	return settings
}

// restore puts a copy of the committed session where Claude looks for it, and returns its size.
func (f folder) restore(resume backends.Resume) (size int64, err error) {
	resume.Name = resume.ID + ".jsonl" // Claude finds the file by the id alone.
	journal, err := clihome.Restore(resume, f.sessions(), func(id string) string { return id + `\.jsonl` })
	if err != nil {
		return 0, err
	}
	return journal.Seen(), nil
}
