package restrictions

import (
	"regexp"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// askedTools returns the tools whose every call Gemini must ask about.
func (s *Set) askedTools() (tools []string) {
	if s.ask != backends.AskNever {
		tools = append(tools, ShellTool)
	}
	if s.ask == backends.AskAlways {
		tools = append(tools, editTools...)
	}
	if s.ChecksPaths {
		tools = append(tools, onePathTools...)
	}
	return tools
}

// NeedsApproval reports whether a call of the tool must go to Stream.Permit.
func (s *Set) NeedsApproval(tool string) bool {
	return tool == ShellTool && s.ask != backends.AskNever ||
		slices.Contains(editTools, tool) && s.ask == backends.AskAlways
}

// askedOf returns those of askedTools that an allow rule would let run.
func (s *Set) askedOf(rule Rule) []string {
	return slices.DeleteFunc(s.askedTools(), func(tool string) bool {
		return rule.Decision != allow || !rule.MayCover(tool, strings.Join(rule.Prefixes, " "))
	})
}

// withQuestions puts a rule that asks before each rule that would allow one of askedTools.
func (s *Set) withQuestions(rules []Rule) (all []Rule) {
	for _, rule := range rules {
		if tools := s.askedOf(rule); len(tools) > 0 {
			question := rule
			question.Tools, question.Decision = tools, askUser
			if len(rule.Prefixes) == 0 && rule.Command == "" && rule.Args == "" {
				// Under a rule without a pattern, Gemini runs a command that it holds to be harmless unasked.
				question.Args = "."
			}
			all = append(all, question)
		}
		all = append(all, rule)
	}
	return all
}

// plainCommand matches one program and its arguments, with nothing that a shell would expand or split at.
var plainCommand = lazyregexp.New(`^[\w./-]+(?: [\w./:=@%+,-]+)*$`)

// Forbids reports whether the rules may forbid a call that Gemini asks about. Gemini does not say whether it has looked
// at them, so in doubt they do. For the shell, title is the command.
func (s *Set) Forbids(tool, title string) bool {
	// Every command is asked about now, so doubt alone would let none run.
	if tool == ShellTool && s.ask != backends.AskNever && plainCommand().MatchString(title) {
		return s.forbidsPlain(title)
	}
	return slices.ContainsFunc(s.Guards, func(guard Rule) bool { return guard.MayCover(tool, title) })
}

func (s *Set) forbidsPlain(command string) bool {
	startsCommand := func(prefix string) bool { return strings.HasPrefix(command+" ", prefix+" ") }
	if s.commands.limited && !slices.ContainsFunc(s.commands.names, startsCommand) {
		return true
	}
	for _, rule := range slices.Concat(s.denied, s.ranked) {
		switch {
		case !rule.MayCover(ShellTool, command):
		case rule.Decision != allow:
			// parse has checked the patterns of such a rule. An empty one matches.
			if regexp.MustCompile(rule.Command).MatchString(command+`"`) &&
				regexp.MustCompile(rule.Args).MatchString(`{"command":"`+command+`"}`) {
				return true
			}
		case slices.ContainsFunc(rule.Prefixes, startsCommand) && !s.tools.limited && !s.commands.limited:
			return false
		}
	}
	return false
}
