package codex

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

const rulesFolder = "rules"

// withoutAllows is the line of Starlark, the language of rules files, that goes before each file. A rule that allows
// a command runs it outside the sandbox, so the file's calls are led through these, which pass on only the others.
const withoutAllows = `strict_prefix_rule = lambda pattern, decision = "allow", *more, **named: ` +
	`None if decision == "allow" else prefix_rule(pattern, decision, *more, **named); ` +
	`strict_network_rule = lambda host, protocol, decision, *more, **named: ` +
	`None if decision == "allow" else network_rule(host, protocol, decision, *more, **named)` + "\n"

var (
	ruleFunction = regexp.MustCompile(`\b(?:prefix|network)_rule\b`)
	// ruleProblem matches what is wrong with a file. The rest of Codex's words give a place in the copy.
	ruleProblem = regexp.MustCompile(`(?m)error: .*$`)
)

// rulesFile is one of the files that say which commands Codex may run.
type rulesFile struct{ path, text string }

func readRules(folders []string) (files []rulesFile, err error) {
	for _, folder := range folders {
		entries, err := os.ReadDir(filepath.Join(folder, rulesFolder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return nil, fmt.Errorf("%w; make it readable for the worker", err)
		}
		for _, entry := range entries {
			if entry.IsDir() || !strings.EqualFold(filepath.Ext(entry.Name()), ".rules") {
				continue
			}
			path := filepath.Join(folder, rulesFolder, entry.Name())
			data, err := readFile(path)
			if err != nil {
				return nil, err
			}
			files = append(files, rulesFile{path: path, text: string(data)})
		}
	}
	return files, nil
}

func copyName(index int) string { return fmt.Sprintf("%04d.rules", index) }

// writeRules copies the rules that forbid a command, or want it approved, into a private home.
func (r restrictions) writeRules(home string) error {
	for i, file := range r.rules {
		strict := withoutAllows + ruleFunction.ReplaceAllString(file.text, "strict_$0")
		if err := clihome.Write(filepath.Join(home, rulesFolder, copyName(i)), []byte(strict)); err != nil {
			return err
		}
	}
	return nil
}

// unapplied returns a failure if a configWarning says that Codex goes on without any rules, as it does when it cannot
// parse one file.
func (r restrictions) unapplied(params json.RawMessage) error {
	var warning struct{ Summary, Details, Path string }
	_ = json.Unmarshal(params, &warning) // Whatever could be read is enough.
	if !strings.Contains(warning.Summary, "parsing rules") && !strings.HasSuffix(warning.Path, ".rules") {
		return nil
	}
	source, problem := cmp.Or(warning.Path, "its rules"), warning.Details
	for i, file := range r.rules {
		if filepath.Base(warning.Path) == copyName(i) {
			source, problem = file.path, cmp.Or(ruleProblem.FindString(problem), problem)
		}
	}
	return backends.Reported(turn.ClassUnavailable, "codex cannot apply %s: %.600s; correct the file", source, problem)
}
