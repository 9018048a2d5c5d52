package agentcontext

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/config/document"
)

const (
	skillFile         = "SKILL.md"
	largestSkillBytes = 256_000
)

// ReadSkill returns a text file from the folder of the skill with this name. An empty file means its SKILL.md. It
// refuses a path or a link that leads out of that folder. The errors are worded for the model to read.
func ReadSkill(skills []backends.Skill, name, file string) (string, error) {
	i := slices.IndexFunc(skills, func(skill backends.Skill) bool {
		return skill.Name == name || escapeMarkup.Replace(skill.Name) == name // The catalogue shows it escaped.
	})
	if i < 0 {
		var names []string
		for _, skill := range skills {
			names = append(names, skill.Name)
		}
		return "", fmt.Errorf("unknown skill %.80q; %s", name, document.Suggest(name, names))
	}
	file = cmp.Or(file, skillFile)
	// Hidden files are where a skill's scripts keep their keys.
	if !filepath.IsLocal(file) || strings.Contains("/"+filepath.Clean(file), "/.") {
		return "", fmt.Errorf(
			"%.200q is hidden or outside the skill's folder; give a path relative to that folder", file)
	}
	text, err := readText(skills[i].Dir, file, largestSkillBytes)
	if err != nil {
		return "", fmt.Errorf("read %.200q of the skill %s: %w", file, name, err)
	}
	return text, nil
}

// readText reads a regular text file of at most limit bytes. The file must lie inside folder, even after its links are
// followed.
func readText(folder, name string, limit int64) (string, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return "", err
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return "", cmp.Or(err, fmt.Errorf("not a regular file of at most %d bytes", limit))
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	if err != nil {
		return "", err
	}
	content, err = document.Clean(content)
	if err != nil || bytes.IndexByte(content, 0) >= 0 {
		return "", cmp.Or(err, errNotText)
	}
	return strings.ToValidUTF8(string(content), "\uFFFD"), nil
}

var errNotText = errors.New("not a text file")

// readTracked is readText for a file that the agent context depends on. It returns nothing for a file that is absent or
// unreadable, and reports an unreadable one.
func (b *builder) readTracked(folder, name string, limit int64) string {
	path := filepath.Join(folder, name)
	if b.files.track(path) == nil {
		return ""
	}
	text, err := readText(folder, name, limit)
	if err != nil {
		b.reportf("%s: %v; make it a readable text file, or a relative link to one inside %s", path, err, folder)
	}
	return text
}
