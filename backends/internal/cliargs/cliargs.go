// Package cliargs puts texts on the command line of a CLI that is known only by its config.
package cliargs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/turn"
)

// Longest is Linux's bound on one argument. macOS bounds only their sum, at eight times this.
const Longest = 128<<10 - 1

// FlagWithText returns the arguments that give a flag any text as its value, or else what prevents that.
func FlagWithText(flag, text string) (args []string, problem string) {
	switch {
	case strings.HasPrefix(text, "-") && strings.HasPrefix(flag, "--"):
		args = []string{flag + "=" + text}
	case LooksLikeFlag(text): // Parsers disagree on how a short flag is joined to its value.
		return nil, "would be read as a flag"
	default:
		args = []string{flag, text}
	}
	return args, Problem(args[len(args)-1])
}

// LooksLikeFlag reports whether a CLI could take a text for an option. None takes a Markdown list or rule for one.
func LooksLikeFlag(text string) bool {
	return strings.HasPrefix(text, "-") && !strings.HasPrefix(text, "- ") && !strings.HasPrefix(text, "---")
}

// Problem says why the system would refuse an argument, or returns "".
func Problem(arg string) string {
	switch {
	case strings.ContainsRune(arg, 0):
		return "holds a NUL character"
	case len(arg) > Longest:
		return fmt.Sprintf("has %d bytes, and an argument at most %d", len(arg), Longest)
	}
	return ""
}

// TOMLString quotes a text for TOML, whose basic strings have the same escapes as JSON's.
func TOMLString(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

// SystemPrompt returns the arguments or the variable that give a CLI the launch's system prompt, in the way that its
// config names. It writes any file into the launch's folder.
func SystemPrompt(provider string, config backends.Config, launch backends.Launch) (args, env []string, _ error) {
	path := filepath.Join(launch.Dir, "system.md")
	switch {
	case config.SystemPromptFileArg != "":
		args = []string{config.SystemPromptFileArg, path}
	case config.SystemPromptFileConfigKey != "":
		flag := cmp.Or(config.SystemPromptFileConfigArg, "-c")
		args = []string{flag, config.SystemPromptFileConfigKey + "=" + TOMLString(path)}
	case config.SystemPromptFileEnv != "":
		env = []string{config.SystemPromptFileEnv + "=" + path}
	default:
		args, problem := FlagWithText(config.SystemPromptArg, launch.Setup.System)
		if problem != "" {
			return nil, nil, backends.Reported(turn.ClassInvalid,
				"the system prompt %s; change it, or give %s a systemPromptFileArg", problem, provider)
		}
		return args, nil, nil
	}
	return args, env, clihome.Write(path, []byte(launch.Setup.System))
}
