package generic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// The placeholders of args, resumeArgs and sessionArgs.
const (
	promptPlaceholder  = "{prompt}"
	sessionPlaceholder = "{sessionId}"
)

// checkPlaceholders returns the first fault in how a config places the prompt, the session id or the system prompt.
func checkPlaceholders(c backends.Config) error {
	if c.Command == "" {
		// This entry may only adjust a plugin that is not linked into this program, so its other keys are unknown.
		return nil
	}
	resumesByID := namesSession(c.ResumeArgs) || hasSessionFlags(c)
	switch {
	case len(c.SessionArgs) > 0 && !namesSession(c.SessionArgs):
		return backends.NewFieldError("sessionArgs",
			"no argument holds %s; add it where the id belongs", sessionPlaceholder)
	case namesSession(c.Args) && cmp.Or(c.SessionMode, backends.SessionAlways) != backends.SessionAlways:
		return backends.NewFieldError("args",
			"a first turn has no %s with sessionMode %q; move it to resumeArgs or sessionArgs", sessionPlaceholder,
			c.SessionMode)
	case len(c.ResumeArgs) > 0 && !resumesByID && c.SessionMode != backends.SessionNone:
		return backends.NewFieldError("resumeArgs",
			"without %s the CLI could resume another conversation; add it, or set sessionArg", sessionPlaceholder)
	case c.SystemPromptFileConfigArg != "" && c.SystemPromptFileConfigKey == "":
		return backends.NewFieldError("systemPromptFileConfigArg", "it needs systemPromptFileConfigKey; set that too")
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
			return backends.NewFieldError(fmt.Sprintf("%s[%d]", key, i),
				"give %s once, as a whole argument or as --flag=%[1]s", promptPlaceholder)
		}
	}
	return nil
}

// checkTextFields refuses textFields where no record would be searched for them. The config has its defaults.
func checkTextFields(c backends.Config) error {
	readsNoFields := c.Output == backends.OutputText && c.ResumeOutput == backends.OutputText ||
		c.Output == backends.OutputJSONL && c.JSONLDialect == backends.DialectClaude
	if len(c.TextFields) > 0 && readsNoFields {
		return backends.NewFieldError("textFields",
			"has no effect on text or on Claude's dialect; remove one of the two")
	}
	return nil
}

func holdsPrompt(arg string) bool { return strings.Contains(arg, promptPlaceholder) }

func namesSession(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, sessionPlaceholder) })
}

func hasSessionFlags(c backends.Config) bool { return c.SessionArg != "" || len(c.SessionArgs) > 0 }
