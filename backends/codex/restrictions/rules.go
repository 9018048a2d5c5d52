package restrictions

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/internal/clisettings"
	"github.com/turnpike/turnpike/internal/lazyregexp"
	"github.com/turnpike/turnpike/turn"
)

const rulesFolder = "rules"

// withoutAllows is a line of Starlark, the language of rules files, that is put before each file. A rule that allows a
// command runs it outside the sandbox, so such rules must be dropped. The line defines two functions that pass on only
// the other rules, and the file's calls are renamed to use them.
const withoutAllows = `strict_prefix_rule = lambda pattern, decision = "allow", *more, **named: ` +
	`None if decision == "allow" else prefix_rule(pattern, decision, *more, **named); ` +
	`strict_network_rule = lambda host, protocol, decision, *more, **named: ` +
	`None if decision == "allow" else network_rule(host, protocol, decision, *more, **named)` + "\n"

var (
	ruleFunction = lazyregexp.New(`\b(?:prefix|network)_rule\b`)
	// ruleProblem matches what is wrong with a file. The rest of Codex's words give a place in the copy.
	ruleProblem = lazyregexp.New(`(?m)error: .*$`)
)

// rulesFile is one of the files that say which commands Codex may run.
type rulesFile struct{ path, text string }

func readRules(folders []string) (files []rulesFile, err error) {
	for _, folder := range folders {
		paths, err := clisettings.List(filepath.Join(folder, rulesFolder))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if !strings.EqualFold(filepath.Ext(path), ".rules") || isFolder(path) {
				continue
			}
			data, err := clisettings.Read(path)
			if err != nil {
				return nil, err
			}
			files = append(files, rulesFile{path: path, text: string(data)})
		}
	}
	return files, nil
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// copyName is the name of a rules file in the private home.
func copyName(index int) string { return fmt.Sprintf("%04d.rules", index) }

// writeRules copies the rules that forbid a command, or want it approved, into a private home.
func (s *Set) writeRules(home string) error {
	for i, file := range s.rules {
		strict := withoutAllows + ruleFunction().ReplaceAllString(file.text, "strict_$0")
		if err := clihome.Write(filepath.Join(home, rulesFolder, copyName(i)), []byte(strict)); err != nil {
			return err
		}
	}
	return nil
}

// CheckWarning takes the params of a configWarning. It returns a failure if Codex says that it goes on without any
// rules, as it does when it cannot parse one file.
func (s *Set) CheckWarning(params json.RawMessage) error {
	var warning struct{ Summary, Details, Path string }
	_ = json.Unmarshal(params, &warning) // Whatever could be read is enough.
	if !strings.Contains(warning.Summary, "parsing rules") && !strings.HasSuffix(warning.Path, ".rules") {
		return nil
	}
	source, problem := cmp.Or(warning.Path, "its rules"), warning.Details
	for i, file := range s.rules {
		if filepath.Base(warning.Path) == copyName(i) {
			source, problem = file.path, cmp.Or(ruleProblem().FindString(problem), problem)
		}
	}
	return backends.Reported(turn.ClassUnavailable, "codex cannot apply %s: %.600s; correct the file", source, problem)
}
