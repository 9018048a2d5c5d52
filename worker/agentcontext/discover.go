package agentcontext

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/internal/policy"
)

// discover returns the skills of every source. Of two with one name, that of the earlier source counts.
func (d *draft) discover() map[string]manifest {
	found := map[string]manifest{}
	d.scan(found, filepath.Join(d.workspace, "skills"), true)
	d.scan(found, filepath.Join(d.workspace, ".agents", "skills"), true)
	// Not ~/.agents/skills: the operator keeps those for their own use of the CLIs.
	if home := d.env["HOME"]; d.operator && home != "" {
		d.scan(found, filepath.Join(home, ".openclaw", "skills"), false)
	}
	for _, source := range d.config.Skills.ExtraDirs {
		switch {
		case d.watch(source) == nil:
			d.report(fmt.Errorf("%s does not exist; create it, or remove it from skills.load.extraDirs", source))
		case d.watch(filepath.Join(source, skillFile)) != nil:
			d.load(found, source, false)
		default:
			d.scan(found, source, false)
		}
	}
	return found
}

func (d *draft) scan(found map[string]manifest, source string, inWorkspace bool) {
	if info := d.watch(source); info == nil || !info.IsDir() {
		return
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		d.report(fmt.Errorf("%w; make this folder of skills readable", err))
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			d.load(found, filepath.Join(source, entry.Name()), inWorkspace)
		}
	}
}

func (d *draft) load(found map[string]manifest, dir string, inWorkspace bool) {
	path := filepath.Join(dir, skillFile)
	if d.watch(path) == nil {
		return
	}
	if inWorkspace && !policy.Within(d.workspace, dir) {
		d.report(fmt.Errorf("%s is a link out of the workspace; move the skill in, or list its folder in skills.load.extraDirs", dir))
		return
	}
	text, err := readText(dir, skillFile, largestSkillBytes)
	if err != nil {
		d.report(fmt.Errorf("%s: %w; make it a readable text file inside its folder", path, err))
		return
	}
	m, err := parseManifest(dir, text)
	if err != nil {
		d.report(fmt.Errorf("%s: %w", path, err))
	} else if _, shadowed := found[m.Name]; !shadowed {
		// The CLIs copy or link the folder, so they get the one that was checked.
		m.Dir = policy.FollowLinks(dir)
		found[m.Name] = m
	}
}
