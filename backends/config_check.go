package backends

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// FieldError is a fault in one key of a Config.
type FieldError struct {
	// Key is the path within the backend's entry, such as reliability.watchdog.fresh.minMs or args[2].
	Key     string
	Problem string
}

func (e *FieldError) Error() string { return e.Key + ": " + e.Problem }

// NewFieldError returns a *FieldError with a formatted problem.
func NewFieldError(key, format string, args ...any) error {
	return &FieldError{Key: key, Problem: fmt.Sprintf(format, args...)}
}

// check returns the config's first fault. What only the generic runner requires is checked there.
func (c Config) check() error {
	return cmp.Or(
		checkWord("protocol", c.Protocol, ProtocolACP),
		checkWord("input", c.Input, InputArg, InputStdin),
		checkWord("output", c.Output, OutputJSON, OutputJSONL, OutputText),
		checkWord("resumeOutput", c.ResumeOutput, OutputJSON, OutputJSONL, OutputText),
		checkWord("jsonlDialect", c.JSONLDialect, DialectClaude, DialectGemini),
		checkWord("liveSession", c.LiveSession, LiveClaudeStdio, LiveOff),
		checkWord("sessionMode", c.SessionMode, SessionAlways, SessionExisting, SessionNone),
		checkWord("systemPromptWhen", c.SystemPromptWhen, SystemFirst, SystemAlways, SystemNever),
		checkWord("systemPromptMode", c.SystemPromptMode, SystemAppend, SystemReplace),
		checkWord("imageMode", c.ImageMode, ImageRepeat, ImageList),
		checkWord("imagePathScope", c.ImagePathScope, ImageTemp, ImageWorkspace),
		checkWord("bundleMcpMode", c.BundleMCPMode, MCPClaudeFile, MCPCodexOverrides, MCPGeminiSettings),
		checkCount("maxPromptArgChars", c.MaxPromptArgChars),
		checkCount("maxConcurrent", c.MaxConcurrent),
		checkCount("reliability.outputLimits.maxTurnRawChars", c.Reliability.OutputLimits.MaxTurnRawChars),
		checkCount("reliability.outputLimits.maxTurnLines", c.Reliability.OutputLimits.MaxTurnLines),
		c.Reliability.Watchdog.Fresh.check("reliability.watchdog.fresh"),
		c.Reliability.Watchdog.Resume.check("reliability.watchdog.resume"),
		checkArguments("args", c.Args),
		checkArguments("resumeArgs", c.ResumeArgs),
		checkArguments("sessionArgs", c.SessionArgs),
		checkPatterns("textTransforms.input", c.TextTransforms.Input),
		checkPatterns("textTransforms.output", c.TextTransforms.Output),
		c.checkEnv(),
		c.checkWidth(),
	)
}

func checkWord[Word ~string](key string, word Word, known ...Word) error {
	if word == "" || slices.Contains(known, word) {
		return nil
	}
	return NewFieldError(key, "%.60q is not known; use one of %q", word, known)
}

func checkCount(key string, count int) error {
	if count < 0 {
		return NewFieldError(key, "%d is negative; give a positive number or leave the key out", count)
	}
	return nil
}

func (w Watchdog) check(key string) error {
	if w.NoOutputTimeoutRatio < 0 || w.NoOutputTimeoutRatio > 1 {
		return NewFieldError(key+".noOutputTimeoutRatio",
			"%g is no share of the turn's timeout; give one between 0 and 1", w.NoOutputTimeoutRatio)
	}
	if w.MaxMs > 0 && w.MinMs > w.MaxMs {
		return NewFieldError(key+".minMs", "%d is above maxMs, %d; lower it", w.MinMs, w.MaxMs)
	}
	return cmp.Or(
		checkCount(key+".noOutputTimeoutMs", w.NoOutputTimeoutMs),
		checkCount(key+".minMs", w.MinMs),
		checkCount(key+".maxMs", w.MaxMs),
	)
}

func checkArguments(key string, args []string) error {
	i := slices.IndexFunc(args, holdsNUL)
	if i >= 0 {
		return NewFieldError(fmt.Sprintf("%s[%d]", key, i), "an argument cannot hold a NUL character; remove it")
	}
	return nil
}

func holdsNUL(text string) bool { return strings.IndexByte(text, 0) >= 0 }

func checkPatterns(key string, rules []Replacement) error {
	for i, rule := range rules {
		if _, err := regexp.Compile(rule.From); err != nil {
			return NewFieldError(fmt.Sprintf("%s[%d].from", key, i),
				"%v; use RE2 syntax, which has no lookaround or backreferences", err)
		}
	}
	return nil
}

func (c Config) checkEnv() error {
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return NewFieldError("env", "%.60q cannot name a variable; write { NAME: \"value\" }", name)
		}
		if holdsNUL(c.Env[name]) {
			return NewFieldError("env."+name, "a variable cannot hold a NUL character; remove it")
		}
	}
	return nil
}

func (c Config) checkWidth() error {
	if c.MaxConcurrent > 1 && c.Serialize != nil && *c.Serialize {
		return NewFieldError("maxConcurrent",
			"serialize: true allows one turn at a time, not %d; remove one of the two", c.MaxConcurrent)
	}
	return nil
}

// RefuseLoneResumeArgs is for a driver that writes its own command line. It fails if the config has resumeArgs, which
// may hold a restriction such as a sandbox flag, and so must not be ignored.
func (c Config) RefuseLoneResumeArgs(provider string) error {
	if len(c.ResumeArgs) == 0 {
		return nil
	}
	return fmt.Errorf(
		"agents.defaults.cliBackends.%s.resumeArgs applies only with args; set args too, or remove it", provider)
}
