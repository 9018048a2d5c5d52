package claude

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

const (
	projectName = "conversation"
	pluginName  = "openclaw-skills"
)

var (
	sessionIDPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	unsafeInName     = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

// folder is Launch.Dir, which holds all that a process writes.
type folder string

func (f folder) config() string    { return filepath.Join(string(f), "config") }
func (f folder) temp() string      { return filepath.Join(string(f), "tmp") }
func (f folder) plugin() string    { return filepath.Join(string(f), pluginName) }
func (f folder) mcpConfig() string { return filepath.Join(string(f), "mcp.json") }
func (f folder) settings() string  { return filepath.Join(f.config(), "settings.json") }
func (f folder) sessions() string  { return filepath.Join(f.config(), "projects", projectName) }

func (f folder) session(id string) string  { return filepath.Join(f.sessions(), id+".jsonl") }
func (f folder) portable(id string) string { return filepath.Join(string(f), id+".jsonl") }

// furnish writes the files that the command line names.
func (c command) furnish() error {
	permissions := c.restrictions.Permissions
	permissions.Allow = c.skillReadRules()
	settings := object{
		"disableAllHooks": c.isolated() && !c.runsUsersHooks(),
		// A skill's !`command` is a shell.
		"disableSkillShellExecution": c.textOnly() || c.restrictions.NoSkillShell,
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
		settings["sandbox"] = c.restrictions.Sandbox
	}
	if c.restrictions.DeniedServers != nil {
		settings["deniedMcpServers"] = c.restrictions.DeniedServers
	}
	for key, value := range c.home.settings {
		settings[key] = value
	}
	// Claude would tell the model the account's address, as that of whoever is chatting.
	account := maps.Clone(c.home.state.Account)
	delete(account, "emailAddress")
	state := object{}
	if account != nil {
		state["oauthAccount"] = account
	}
	return errors.Join(
		os.MkdirAll(c.folder.sessions(), 0o700),
		os.MkdirAll(c.folder.temp(), 0o700),
		writeJSON(c.folder.settings(), settings),
		writeJSON(filepath.Join(c.folder.config(), ".claude.json"), state),
		// The servers themselves are added by a turn.
		writeJSON(c.folder.mcpConfig(), object{"mcpServers": object{}}),
		c.folder.linkSkills(c.Setup.Skills, c.isolated() && c.runsUsersHooks()),
	)
}

// skillReadRules let a model that has the Read tool open the files beside a SKILL.md.
func (c command) skillReadRules() []string {
	rules := []string{}
	for _, skill := range c.Setup.Skills {
		rules = append(rules, "Read(/"+skill.Dir+"/**)")
	}
	return append(rules, c.folder.pluginRule())
}

func (f folder) pluginRule() string { return "Read(/" + f.plugin() + "/**)" }

func (f folder) linkSkills(skills []backends.Skill, dropHooks bool) error {
	if len(skills) == 0 {
		return nil
	}
	links := filepath.Join(f.plugin(), "skills")
	err := errors.Join(os.MkdirAll(links, 0o700), writeJSON(filepath.Join(f.plugin(), ".claude-plugin", "plugin.json"), object{"name": pluginName}))
	for index, skill := range skills {
		link := filepath.Join(links, fmt.Sprintf("%.80s", unsafeInName.ReplaceAllString(skill.Name, "-")))
		if _, taken := os.Lstat(link); taken == nil {
			link += "-" + strconv.Itoa(index)
		}
		if dropHooks {
			var dropErr error
			skill.Text, dropErr = withoutSkillHooks(skill.Text)
			err = errors.Join(err, dropErr)
		}
		err = errors.Join(err, placeSkill(skill, link))
	}
	return err
}

// placeSkill links a skill's files but for SKILL.md, where an edit in mid-turn could add a hook.
func placeSkill(skill backends.Skill, place string) error {
	const manifest = "SKILL.md"
	files, err := os.ReadDir(skill.Dir)
	err = errors.Join(err, os.Mkdir(place, 0o700), os.WriteFile(filepath.Join(place, manifest), []byte(skill.Text), 0o600))
	for _, file := range files {
		if !strings.EqualFold(file.Name(), manifest) {
			err = errors.Join(err, os.Symlink(filepath.Join(skill.Dir, file.Name()), filepath.Join(place, file.Name())))
		}
	}
	return err
}

// restore puts a copy of the committed session where Claude looks for it. The file's name follows from the id alone.
func (f folder) restore(resume backends.Resume) (size int64, err error) {
	if !sessionIDPattern.MatchString(resume.ID) {
		return 0, sessionLost("%.80q is not a Claude session id", resume.ID)
	}
	source, err := os.OpenFile(resume.File, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return 0, sessionLost("the transcript of session %s cannot be read: %v", resume.ID, err)
	}
	defer source.Close()
	target, err := os.OpenFile(f.session(resume.ID), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		size, err = io.Copy(target, source)
		err = errors.Join(err, target.Close())
	}
	if err != nil {
		return 0, unwritable(err)
	}
	return size, nil
}

func sessionLost(format string, args ...any) error {
	failure := backends.Reported(turn.ClassUnknown, format, args...)
	failure.SessionLost = true
	return failure
}

func unwritable(err error) error {
	return backends.Reported(turn.ClassUnavailable, "prepare Claude's folder: %v; check that the worker's data folder is writable and has room", err)
}

func writeJSON(path string, value object) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600))
}
