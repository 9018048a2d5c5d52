package agentcontext

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
)

const mostSkills, mostCatalogueChars = 150, 18_000

var escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// addSkills sets the eligible skills, their catalogue and their variables.
func (d *draft) addSkills(agent config.Agent) {
	found := d.discover()
	var catalogue strings.Builder
	room, skillEnv := mostCatalogueChars, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		m := found[name]
		entry := d.config.Skills.Entries[cmp.Or(m.Key, name)]
		if entry.Disabled || d.config.Skills.Entries[name].Disabled || m.hidden || agent.Skills != nil && !slices.Contains(agent.Skills, name) {
			continue
		}
		env := d.variables(m, entry)
		if !d.eligible(m.gates, env) {
			continue
		}
		line := fmt.Sprintf("<skill><name>%s</name><description>%s</description></skill>\n", name, escapeMarkup.Replace(fmt.Sprintf("%.1024s", m.Description)))
		length := utf8.RuneCountInString(line)
		switch path := filepath.Join(m.Dir, skillFile); {
		case d.loadsSkills && m.runsCommands && policy.Editable(d.config, agent, d.workspace, path):
			d.report(fmt.Errorf("%s has hooks, allowed-tools or an inline command, and an agent can edit it; move the skill to a folder in skills.load.extraDirs", path))
		case len(d.Skills) == mostSkills || length > room:
			d.report(fmt.Errorf("the skill %s does not fit the catalogue of %d skills and %d characters; choose the agent's with its skills key", name, mostSkills, mostCatalogueChars))
		default:
			room -= length
			catalogue.WriteString(line)
			d.Skills = append(d.Skills, m.Skill)
			d.mergeVariables(skillEnv, name, env)
		}
	}
	for _, name := range agent.Skills {
		if _, exists := found[name]; !exists && d.operator {
			d.report(fmt.Errorf("agent %s lists the skill %q, which this host lacks; install it, or correct the name", agent.ID, name))
		}
	}
	if len(d.Skills) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(skillEnv)) {
		d.Env = append(d.Env, name+"="+skillEnv[name])
	}
	how := "call the MCP tool read_skill with its name"
	if d.loadsSkills {
		how = "load it with your Skill tool"
	}
	d.catalogue = fmt.Sprintf("# Skills\n\nWhen a skill's description fits the task, first %s, then follow it.\n\n<available_skills>\n%s</available_skills>", how, &catalogue)
}

// variables returns what the config gives the skill.
func (d *draft) variables(m manifest, entry config.SkillEntry) map[string]string {
	env := map[string]string{}
	if entry.APIKey != "" && m.PrimaryEnv != "" {
		env[m.PrimaryEnv] = entry.APIKey
	} else if entry.APIKey != "" {
		d.report(fmt.Errorf("the skill %s has an apiKey but names no primaryEnv; set the variable under its env instead", m.Name))
	}
	maps.Copy(env, entry.Env)
	return env
}

func (d *draft) mergeVariables(all map[string]string, skill string, own map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if earlier, set := all[name]; !set {
			all[name] = own[name]
		} else if earlier != own[name] {
			d.report(fmt.Errorf("the skill %s sets %s, which another skill sets differently; give both the same value", skill, name))
		}
	}
}

func (d *draft) eligible(g gates, env map[string]string) bool {
	if len(g.OS) > 0 && !slices.Contains(g.OS, runtime.GOOS) {
		return false
	}
	hasCommand := func(name string) bool { return d.findsCommand(name, d.env["PATH"]) }
	hasVariable := func(name string) bool { return env[name] != "" || d.env[name] != "" }
	needs := g.Requires
	return g.Always || all(needs.Env, hasVariable) && all(needs.Config, d.config.Truthy) && all(needs.Bins, hasCommand) &&
		(len(needs.AnyBins) == 0 || slices.ContainsFunc(needs.AnyBins, hasCommand))
}

func all(names []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !holds(name) })
}
