package claude

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// skillReadRules let a model that has the Read tool open the files beside a SKILL.md.
func (c command) skillReadRules() []string {
	rules := []string{}
	for _, skill := range c.setup.Skills {
		rules = append(rules, "Read(/"+skill.Dir+"/**)")
	}
	return append(rules, c.folder.pluginRule())
}

// pluginRule is in every private settings.json, so it also shows whether Claude has taken that file.
func (f folder) pluginRule() string { return "Read(/" + f.plugin() + "/**)" }

// writeSkills makes a plugin that holds the skills.
func (c command) writeSkills() (err error) {
	if len(c.setup.Skills) == 0 {
		return nil
	}
	for index, skill := range c.setup.Skills {
		name := fmt.Sprintf("%.80s", unsafeInName().ReplaceAllString(skill.Name, "-"))
		place := filepath.Join(c.folder.plugin(), "skills", name)
		if _, err := os.Lstat(place); err == nil {
			place += "-" + strconv.Itoa(index) // Another skill has the same safe name.
		}
		if c.isolated() && c.runsUsersHooks() {
			skill.Text, err = withoutSkillHooks(skill.Text)
		}
		if err := cmp.Or(err, placeSkill(skill, place)); err != nil {
			return clihome.Unprepared(err)
		}
	}
	manifest := filepath.Join(c.folder.plugin(), ".claude-plugin", "plugin.json")
	return clihome.WriteJSON(manifest, object{"name": pluginName})
}

// placeSkill links a skill's files into a folder. SKILL.md is written as it was checked and not linked, since an edit
// during a turn could add a hook to it.
func placeSkill(skill backends.Skill, place string) error {
	const manifest = "SKILL.md"
	files, err := os.ReadDir(skill.Dir)
	err = errors.Join(err, os.MkdirAll(place, 0o700))
	err = errors.Join(err, os.WriteFile(filepath.Join(place, manifest), []byte(skill.Text), 0o600))
	for _, file := range files {
		if !strings.EqualFold(file.Name(), manifest) {
			target := filepath.Join(skill.Dir, file.Name())
			err = errors.Join(err, os.Symlink(target, filepath.Join(place, file.Name())))
		}
	}
	return err
}

// frontMatter matches the YAML between the fences at the top of a SKILL.md.
var frontMatter = lazyregexp.New(`(?s)^\x{feff}?\s*---[ \t\r]*\n(.*?\n)---`)

// withoutSkillHooks returns a SKILL.md without the hooks of its front matter. Claude has one switch for all hooks, so
// turning it on for the user's would run these too.
func withoutSkillHooks(text string) (string, error) {
	at := frontMatter().FindStringSubmatchIndex(text)
	if at == nil || !strings.Contains(text[:at[1]], "hooks") {
		return text, nil
	}
	var keys map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(text[at[2]:at[3]]), &keys); err != nil {
		return "", err
	}
	delete(keys, "hooks")
	kept, err := yaml.Marshal(keys)
	return text[:at[2]] + string(kept) + text[at[3]:], err
}
