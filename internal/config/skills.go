package config

import "github.com/turnpike/turnpike/internal/config/document"

func (l *loader) readSkills(node *document.Node) {
	var section struct {
		Load struct {
			ExtraDirs []string `json:"extraDirs"`
		} `json:"load"`
		Entries *document.Node `json:"entries"`
	}
	l.decoder.Shared(node, &section)
	for i, folder := range section.Load.ExtraDirs {
		at := node.Get("load", "extraDirs").Index(i)
		l.config.Skills.ExtraDirs = append(l.config.Skills.ExtraDirs, l.resolvePath(at, folder))
	}
	l.config.Skills.Entries = map[string]SkillEntry{}
	for _, member := range l.decoder.Members(section.Entries) {
		var entry struct {
			enabledKeys
			APIKey string            `json:"apiKey"`
			Env    map[string]string `json:"env"`
		}
		enabled := l.enabled(member)
		if enabled {
			l.decoder.Shared(member, &entry)
			l.checkVariables(member.Get("env"))
		}
		l.config.Skills.Entries[member.Name] = SkillEntry{Disabled: !enabled, APIKey: entry.APIKey, Env: entry.Env}
	}
}
