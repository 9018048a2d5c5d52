package agentcontext

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/internal/policy"
)

// discover finds the skills in every source, by name. If two have the same name, the one from the earlier source is
// used.
func (b *builder) discover() map[string]manifest {
	found := map[string]manifest{}
	b.scan(found, filepath.Join(b.key.workspace, "skills"), true)
	b.scan(found, filepath.Join(b.key.workspace, ".agents", "skills"), true)
	// ~/.agents/skills is left out on purpose: the operator keeps those skills for their own use of the CLIs.
	home := b.env["HOME"]
	if b.key.operator && home != "" {
		b.scan(found, filepath.Join(home, ".openclaw", "skills"), false)
	}
	for _, source := range b.config.Skills.ExtraDirs {
		switch {
		case b.files.track(source) == nil:
			b.reportf("%s does not exist; create it, or remove it from skills.load.extraDirs", source)
		case b.files.track(filepath.Join(source, skillFile)) != nil:
			b.load(found, source, false)
		default:
			b.scan(found, source, false)
		}
	}
	return found
}

// A source may sort its skills into folders. These bound the search, as they do in OpenClaw.
const deepestSkill, mostSkillFolders = 6, 1800

// scan loads each skill in a folder of skills, the shallowest first. It does not look inside a skill.
func (b *builder) scan(found map[string]manifest, source string, inWorkspace bool) {
	searched := 0
	for folders, depth := []string{source}, 0; len(folders) > 0 && depth < deepestSkill; depth++ {
		var groups []string
		for _, folder := range folders {
			for _, dir := range b.subfolders(folder) {
				if searched++; searched > mostSkillFolders {
					b.reportf("%s has more than %d folders, and the rest were not searched for skills; "+
						"keep only skills in it", source, mostSkillFolders)
					return
				}
				switch {
				case b.files.track(filepath.Join(dir, skillFile)) != nil:
					b.load(found, dir, inWorkspace)
				case !inWorkspace || policy.Within(b.key.workspace, dir):
					groups = append(groups, dir)
				}
			}
		}
		folders = groups
	}
}

// subfolders returns what in a folder may be a skill, or a folder of skills.
func (b *builder) subfolders(folder string) (dirs []string) {
	info := b.files.track(folder)
	if info == nil || !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		b.reportf("%v; make this folder of skills readable", err)
	}
	for _, entry := range entries {
		if name := entry.Name(); !entry.Type().IsRegular() && !strings.HasPrefix(name, ".") && name != "node_modules" {
			dirs = append(dirs, filepath.Join(folder, name))
		}
	}
	return dirs
}

// load adds the skill in dir to found.
func (b *builder) load(found map[string]manifest, dir string, inWorkspace bool) {
	path := filepath.Join(dir, skillFile)
	if inWorkspace && !policy.Within(b.key.workspace, dir) {
		b.reportf("%s is a link out of the workspace; "+
			"move the skill in, or list its folder in skills.load.extraDirs", dir)
		return
	}
	text, err := readText(dir, skillFile, largestSkillBytes)
	if err != nil {
		b.reportf("%s: %v; make it a readable text file inside its folder", path, err)
		return
	}
	m, err := parseManifest(dir, text)
	if err != nil {
		b.reportf("%s: %v", path, err)
	} else if _, shadowed := found[m.skill.Name]; !shadowed {
		// The CLIs copy or link this folder later. With its links followed, they get the folder that was checked here.
		m.skill.Dir = policy.FollowLinks(dir)
		found[m.skill.Name] = m
		if m.metadataFault != nil {
			b.reportf("%s is loaded without a part of its metadata: %v; correct that", path, m.metadataFault)
		}
	}
}
