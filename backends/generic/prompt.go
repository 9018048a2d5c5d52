package generic

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/internal/cliargs"
	"github.com/turnpike/turnpike/turn"
)

const endOfOptions = "--"

// commonSubcommands are words that AI CLIs would run instead of answering, so such a prompt needs a "--" before it.
// Other prompts of one word get none, so that a simple script still finds "hi" in $1.
var commonSubcommands = strings.Fields(`acp agent agents app-server apply auth chat cloud completion config configure
	debug doctor exec extensions features fork help hooks info init install keys list login logout logs mcp mcp-server
	models plugin plugins pull resume review rm run sandbox serve server session sessions setup setup-token skills
	status uninstall update upgrade version web`)

// placePrompt joins the configured arguments, the added flags and the prompt so that the CLI takes the text as text.
// A prompt that cannot be an argument goes to stdin if the CLI is known to read it, and is otherwise refused.
// afterList says that the last added flag may take any number of values.
func (c *command) placePrompt(text string, afterList bool) (args []string, stdin bool, err error) {
	slot := newPromptSlot(c.args, c.flags)
	limit := c.config.MaxPromptArgChars
	tooLong := limit > 0 && len(text) > limit && utf8.RuneCountInString(text) > limit
	if c.config.Input == backends.InputStdin || tooLong {
		return slot.empty(), true, nil
	}
	args, problem := slot.fill(text, afterList, c.isSubcommand(text))
	switch {
	case problem == "":
		return args, false, nil
	case limit > 0:
		return slot.empty(), true, nil
	}
	return nil, false, backends.Reported(turn.ClassInvalid,
		"the message %s, so %s cannot take it as an argument; change it, or give the backend input: \"stdin\"",
		problem, c.provider)
}

func (c *command) isSubcommand(text string) bool {
	return slices.Contains(commonSubcommands, text) || slices.Contains(c.config.Args, text) ||
		slices.Contains(c.config.ResumeArgs, text)
}

// promptSlot is the prompt's place in a command line.
type promptSlot struct {
	kind          slotKind
	before, after []string
	// flag owns the prompt in a valueSlot or a joinedSlot.
	flag string
}

// slotKind says what surrounds the prompt, which decides how a CLI could misread it.
type slotKind int

const (
	lastSlot   slotKind = iota // ends the line, after no flag that could own it
	unsureSlot                 // ends the line, right after a configured flag that may or may not take a value
	safeSlot                   // follows a configured "--"
	middleSlot                 // is an operand with configured arguments after it
	valueSlot                  // --flag {prompt}
	joinedSlot                 // --flag={prompt}
)

func newPromptSlot(args, flags []string) promptSlot {
	before := args
	var after []string
	at := slices.IndexFunc(args, holdsPrompt)
	if at >= 0 {
		before, after = args[:at], args[at+1:]
	}
	previous := ""
	if len(before) > 0 {
		previous = before[len(before)-1]
	}
	openFlag := len(previous) > 1 && previous[0] == '-' && !strings.Contains(previous, "=")
	switch {
	case at >= 0 && args[at] != promptPlaceholder:
		flag := strings.TrimSuffix(args[at], promptPlaceholder)
		return promptSlot{kind: joinedSlot, before: before, after: slices.Concat(after, flags), flag: flag}
	case previous == endOfOptions:
		return promptSlot{kind: safeSlot, before: slices.Concat(before[:len(before)-1], flags), after: after}
	case at >= 0 && openFlag:
		return promptSlot{kind: valueSlot, before: before[:len(before)-1], after: slices.Concat(after, flags),
			flag: previous}
	case len(after) > 0:
		return promptSlot{kind: middleSlot, before: before, after: slices.Concat(after, flags)}
	case openFlag && len(flags) == 0:
		return promptSlot{kind: unsureSlot, before: before}
	}
	return promptSlot{kind: lastSlot, before: slices.Concat(before, flags)}
}

// empty returns the command line for a prompt on stdin. A flag keeps an empty value, or it would take the next flag.
func (s promptSlot) empty() []string {
	switch s.kind {
	case valueSlot:
		return s.with(s.flag, "")
	case joinedSlot:
		return s.with(s.flag)
	default:
		return s.with()
	}
}

func (s promptSlot) with(args ...string) []string { return slices.Concat(s.before, args, s.after) }

// fill returns the command line with text in the slot, or else what keeps it out.
func (s promptSlot) fill(text string, afterList, subcommand bool) (args []string, problem string) {
	if s.kind == valueSlot {
		args, problem = cliargs.FlagWithText(s.flag, text)
		return s.with(args...), problem
	}
	if problem := cliargs.Problem(s.flag + text); problem != "" {
		return nil, problem
	}
	dashed := strings.HasPrefix(text, "-")
	switch {
	case s.kind == joinedSlot:
		return s.with(s.flag + text), ""
	case text == "-":
		return nil, `is "-", which stands for stdin`
	// If the flag before an unsureSlot takes a value, it would take the "--" and leave the text bare.
	case s.kind == middleSlot && dashed, s.kind == unsureSlot && cliargs.LooksLikeFlag(text):
		return nil, "would be read as a flag"
	case subcommand && (s.kind == middleSlot || s.kind == unsureSlot):
		return nil, fmt.Sprintf("would be read as the subcommand %q", text)
	case s.kind == safeSlot || dashed || subcommand || afterList && s.kind == lastSlot:
		return s.with(endOfOptions, text), ""
	}
	return s.with(text), ""
}
