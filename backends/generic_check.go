package backends

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The placeholders of args, resumeArgs and sessionArgs.
const (
	promptPlaceholder  = "{prompt}"
	sessionPlaceholder = "{sessionId}"
)

// checkPlaceholders returns the first fault that matters only to the generic runner.
func checkPlaceholders(c Config) error {
	if c.Command == "" {
		return nil // The rest of this config may be among the defaults of a plugin that this process lacks.
	}
	switch {
	case len(c.SessionArgs) > 0 && !namesSession(c.SessionArgs):
		return badField("sessionArgs", "no argument holds %s; add it where the id belongs", sessionPlaceholder)
	case namesSession(c.Args) && cmp.Or(c.SessionMode, SessionAlways) != SessionAlways:
		return badField("args", "a first turn has no %s with sessionMode %q; move it to resumeArgs or sessionArgs", sessionPlaceholder, c.SessionMode)
	case len(c.ResumeArgs) > 0 && !namesSession(c.ResumeArgs) && !hasSessionFlags(c) && c.SessionMode != SessionNone:
		return badField("resumeArgs", "without %s the CLI could resume another conversation; add it, or set sessionArg", sessionPlaceholder)
	case c.SystemPromptFileConfigArg != "" && c.SystemPromptFileConfigKey == "":
		return badField("systemPromptFileConfigArg", "it needs systemPromptFileConfigKey; set that too")
	}
	return cmp.Or(checkPromptPlace("args", c.Args), checkPromptPlace("resumeArgs", c.ResumeArgs))
}

// checkPromptPlace keeps a user's text out of the middle of an argument, which might be a shell's script.
func checkPromptPlace(key string, args []string) error {
	first := slices.IndexFunc(args, holdsPrompt)
	for i, arg := range args {
		if !holdsPrompt(arg) {
			continue
		}
		flag, value, _ := strings.Cut(arg, "=")
		joined := strings.HasPrefix(flag, "-") && !holdsPrompt(flag) && value == promptPlaceholder
		if i != first || arg != promptPlaceholder && !joined {
			return badField(fmt.Sprintf("%s[%d]", key, i), "give %s once, as a whole argument or as --flag=%[1]s", promptPlaceholder)
		}
	}
	return nil
}

func holdsPrompt(arg string) bool { return strings.Contains(arg, promptPlaceholder) }

func namesSession(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, sessionPlaceholder) })
}

func hasSessionFlags(c Config) bool { return c.SessionArg != "" || len(c.SessionArgs) > 0 }
