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

// addSkills adds the skills that the agent may use here, with their catalogue and their environment variables.
func (b *builder) addSkills(agent config.Agent) {
	found := b.discover()
	var catalogue strings.Builder
	capacity := mostCatalogueChars
	skillEnv := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		m := found[name]
		entry := b.config.Skills.Entries[cmp.Or(m.metadata.Key, name)]
		disabled := entry.Disabled || b.config.Skills.Entries[name].Disabled
		unlisted := agent.Skills != nil && !slices.Contains(agent.Skills, name)
		if disabled || unlisted || m.hidden {
			continue
		}
		env := b.variables(m, entry)
		if !b.eligible(m.metadata, env) {
			continue
		}
		description := escapeMarkup.Replace(fmt.Sprintf("%.1024s", m.skill.Description))
		line := fmt.Sprintf("<skill><name>%s</name><description>%s</description></skill>\n",
			escapeMarkup.Replace(name), description)
		length := utf8.RuneCountInString(line)
		path := filepath.Join(m.skill.Dir, skillFile)
		switch {
		case b.key.loadsSkills && m.runsCommands && policy.Editable(b.config, agent, b.key.workspace, path):
			b.reportf("%s has hooks, allowed-tools or an inline command, and an agent can edit it; "+
				"move the skill to a folder in skills.load.extraDirs", path)
		case len(b.result.Skills) == mostSkills || length > capacity:
			b.reportf("the skill %s does not fit the catalogue of %d skills and %d characters; "+
				"choose the agent's with its skills key", name, mostSkills, mostCatalogueChars)
		default:
			capacity -= length
			catalogue.WriteString(line)
			b.result.Skills = append(b.result.Skills, m.skill)
			b.mergeVariables(skillEnv, name, env)
		}
	}
	for _, name := range agent.Skills {
		// Only the operator's context sees every source, so only there is a missing skill certain to be a mistake.
		_, exists := found[name]
		if !exists && b.key.operator {
			b.reportf("agent %s lists the skill %q, which this host lacks; install it, or correct the name",
				agent.ID, name)
		}
	}
	if len(b.result.Skills) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(skillEnv)) {
		b.result.Env = append(b.result.Env, name+"="+skillEnv[name])
	}
	how := "call the MCP tool read_skill with its name"
	if b.key.loadsSkills {
		how = "load it with your Skill tool"
	}
	b.catalogue = fmt.Sprintf("# Skills\n\nWhen a skill's description fits the task, first %s, then follow it.\n\n"+
		"<available_skills>\n%s</available_skills>", how, &catalogue)
}

// variables returns the environment variables that the config gives a skill.
func (b *builder) variables(m manifest, entry config.SkillEntry) map[string]string {
	env := map[string]string{}
	if entry.APIKey != "" && m.metadata.PrimaryEnv != "" {
		env[m.metadata.PrimaryEnv] = entry.APIKey
	} else if entry.APIKey != "" {
		b.reportf("the skill %s has an apiKey but names no primaryEnv; "+
			"set the variable under its env instead", m.skill.Name)
	}
	maps.Copy(env, entry.Env)
	return env
}

// mergeVariables adds one skill's variables to those of all skills, which share the CLI's environment.
func (b *builder) mergeVariables(all map[string]string, skill string, own map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if earlier, set := all[name]; !set {
			all[name] = own[name]
		} else if earlier != own[name] {
			b.reportf("the skill %s sets %s, which another skill sets differently; "+
				"give both the same value", skill, name)
		}
	}
}

// eligible reports whether this host has what a skill needs, given the variables that the config gives the skill.
func (b *builder) eligible(metadata skillMetadata, env map[string]string) bool {
	if len(metadata.OS) > 0 && !slices.Contains(metadata.OS, runtime.GOOS) {
		return false
	}
	hasCommand := func(name string) bool { return b.files.findsCommand(name, b.env["PATH"]) }
	hasVariable := func(name string) bool { return env[name] != "" || b.env[name] != "" }
	if metadata.Always {
		return true
	}
	needs := metadata.Requires
	if !all(needs.Env, hasVariable) || !all(needs.Config, b.config.Truthy) || !all(needs.Bins, hasCommand) {
		return false
	}
	return len(needs.AnyBins) == 0 || slices.ContainsFunc(needs.AnyBins, hasCommand)
}

func all(names []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !holds(name) })
}
