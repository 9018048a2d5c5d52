package restrictions

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// The decisions of a rule.
const (
	allow   = "allow"
	deny    = "deny"
	askUser = "ask_user"
)

// Rule is one of Gemini's policy rules.
type Rule struct {
	Tools       []string `toml:"toolName"`
	Server      string   `toml:"mcpName,omitempty"`
	Subagent    string   `toml:"subagent,omitempty"`
	Prefixes    []string `toml:"commandPrefix,omitempty"`
	Command     string   `toml:"commandRegex,omitempty"`
	Args        string   `toml:"argsPattern,omitempty"`
	Annotations table    `toml:"toolAnnotations,omitempty"`
	Decision    string   `toml:"decision"`
	Priority    int      `toml:"priority"`
	Message     string   `toml:"denyMessage,omitempty"`
}

// writtenRule is a rule as a user may write it. A name or a prefix is a string or a list.
type writtenRule struct {
	ToolName, CommandPrefix                                             any
	MCPName, Subagent, CommandRegex, ArgsPattern, Decision, DenyMessage string
	ToolAnnotations                                                     table
	Priority                                                            int
	Modes                                                               []string
	Interactive                                                         *bool
}

// modeOf names the approval mode that is most like each policy. Gemini itself runs in "default".
var modeOf = map[backends.Policy]string{backends.PolicyFull: "yolo", backends.PolicyWorkspace: "autoEdit"}

// parsePolicy returns the rules of a user's file that apply under a policy. Gemini skips what it cannot read, which
// would leave a tool on, so here that is an error.
func parsePolicy(data []byte, policy backends.Policy) (rules []Rule, err error) {
	var sections table
	var file struct{ Rule []writtenRule }
	if err := cmp.Or(toml.Unmarshal(data, &sections), toml.Unmarshal(data, &file)); err != nil {
		return nil, err
	}
	for name := range sections {
		if !strings.EqualFold(name, "rule") {
			return nil, fmt.Errorf("only [[rule]] can be applied, not %.40q", name)
		}
	}
	for i, written := range file.Rule {
		parsed, err := written.parse()
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		applies := len(written.Modes) == 0 || slices.Contains(written.Modes, "default")
		if parsed.Decision == allow {
			applies = applies && written.Interactive == nil
		} else {
			applies = applies || slices.Contains(written.Modes, modeOf[policy])
		}
		if applies {
			rules = append(rules, parsed)
		}
	}
	return rules, nil
}

// nestedRepeat matches a pattern that Gemini considers too slow. It skips a rule that has one.
var nestedRepeat = lazyregexp.New(`\([^)]*[*+?{].*\)[*+?{]`)

func (w writtenRule) parse() (Rule, error) {
	const longestPattern = 2000
	tools, toolsOK := stringsOf(w.ToolName)
	prefixes, prefixesOK := stringsOf(w.CommandPrefix)
	decision := strings.ToLower(w.Decision)
	switch {
	case !toolsOK || len(tools) == 0:
		return Rule{}, errors.New("toolName must be a name or a list of names")
	case !prefixesOK:
		return Rule{}, errors.New("commandPrefix must be a command or a list of commands")
	case decision != allow && decision != deny && decision != askUser:
		return Rule{}, fmt.Errorf("the decision %.40q is not allow, deny or ask_user", w.Decision)
	}
	for _, pattern := range []string{w.CommandRegex, w.ArgsPattern} {
		_, err := regexp.Compile(pattern)
		mayBeSkipped := err != nil || len(pattern) > longestPattern || nestedRepeat().MatchString(pattern)
		if decision != allow && mayBeSkipped {
			return Rule{}, fmt.Errorf("%.80q is not a short RE2 pattern without nested repeats", pattern)
		}
	}
	for i, tool := range tools {
		tools[i] = CanonicalTool(tool)
	}
	return Rule{
		Tools: tools, Server: w.MCPName, Subagent: w.Subagent, Prefixes: prefixes, Command: w.CommandRegex,
		Args: w.ArgsPattern, Annotations: w.ToolAnnotations, Decision: decision, Priority: w.Priority,
		Message: w.DenyMessage,
	}, nil
}

// overACP returns a rule for one MCP server in a form that works. Over ACP such a rule can hide a tool, but Gemini
// never checks a call's arguments against it.
func (r Rule) overACP() Rule {
	switch {
	case r.Server == "" || r.Server == "*":
	case !slices.Contains(r.Tools, "*"):
		names := make([]string, len(r.Tools))
		for i, tool := range r.Tools {
			names[i] = MCPToolName(r.Server, tool)
		}
		r.Tools, r.Server = names, ""
	case r.Args != "" && r.Decision != allow:
		r.Server = "*" // The server's tools are not known here, so the rule has to cover every server.
	}
	return r
}

// stringsOf reads a value that is absent, a string or a list of strings, none of them empty.
func stringsOf(value any) (texts []string, ok bool) {
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	for _, item := range list {
		text, _ := item.(string)
		if text == "" {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}

// MayCover reports whether a rule might apply to a call. Gemini shows only the call's tool and title, and not its
// arguments, so in doubt the rule applies.
func (r Rule) MayCover(tool, title string) bool {
	named := slices.ContainsFunc(r.Tools, func(name string) bool {
		if r.Server != "" {
			return strings.HasPrefix(tool, mcpPrefix) && (name == "*" || strings.HasSuffix(tool, name))
		}
		start, wild := strings.CutSuffix(name, "*")
		return name == tool || wild && strings.HasPrefix(tool, start)
	})
	if !named || tool != ShellTool || len(r.Prefixes) == 0 {
		return named
	}
	words := wordsOf(title)
	notInTitle := func(word string) bool { return !slices.Contains(words, word) }
	// A prefix counts if all its words are anywhere in the command, which may be a pipeline or a list.
	return slices.ContainsFunc(r.Prefixes, func(prefix string) bool {
		return !slices.ContainsFunc(wordsOf(prefix), notInTitle)
	})
}

var unquote = strings.NewReplacer(`"`, "", `'`, "", `\`, "")

func wordsOf(command string) []string {
	return strings.FieldsFunc(unquote.Replace(command), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

// PolicyFile returns the private policy file. Its rules have one priority, so the first that matches decides.
// A tool that is denied outright is not shown to the model. functions are the tools of the caller's functions.
func (s *Set) PolicyFile(policy backends.Policy, functions ...string) ([]byte, error) {
	// This is above the rules that Gemini derives from tools.core and tools.allowed.
	const priority = 800
	rules := slices.Clone(s.denied)
	for _, ranked := range s.ranked {
		if ranked.Decision == allow {
			// The user's allow makes an exception to the user's deny, and to nothing else.
			ranked.Tools = slices.DeleteFunc(slices.Clone(ranked.Tools), func(tool string) bool {
				turnedOff := ranked.Server == "" && !s.Permits(policy, tool)
				return turnedOff || s.tools.limited || s.commands.limited
			})
		}
		rules = append(rules, ranked)
	}
	if s.commands.limited {
		if s.Permits(policy, ShellTool) && s.tools.has(ShellTool) && len(s.commands.names) > 0 {
			rules = append(rules, Rule{Tools: []string{ShellTool}, Prefixes: s.commands.names, Decision: allow})
		}
		rules = append(rules, Rule{Tools: []string{ShellTool}, Decision: deny})
	}
	everything := []string{"*"}
	switch {
	case s.tools.limited:
	case policy == backends.PolicyFull:
		rules = append(rules, Rule{Tools: everything, Decision: allow})
	default:
		rules = append(rules, Rule{Tools: everything, Server: "*", Decision: allow})
	}
	rules = append(rules, Rule{Tools: s.ListedTools(policy), Decision: allow}, Rule{Tools: everything, Decision: deny})
	rules = slices.DeleteFunc(rules, func(r Rule) bool { return len(r.Tools) == 0 })
	for i := range rules {
		if rules[i].Decision == askUser {
			rules[i].Decision = deny // The user who wrote it is not there to ask.
		}
	}
	rules = s.withQuestions(rules)
	if len(functions) > 0 {
		// A function runs nothing on this host, and the question is where its turn ends. Over ACP, a rule for a whole
		// server would not match.
		rules = slices.Insert(rules, 0, Rule{Tools: functions, Decision: askUser})
	}
	for i := range rules {
		rules[i].Priority = priority
	}
	return toml.Marshal(table{"rule": rules})
}

// ListedTools returns the tools that both the policy and tools.core have on, or nil if neither has a list.
func (s *Set) ListedTools(policy backends.Policy) []string {
	candidates := s.tools.names
	if !s.tools.limited {
		if policy == backends.PolicyFull {
			return nil
		}
		candidates = s.confinedTools()
	}
	listed := append([]string{}, candidates...) // It is empty, and not nil, if there is no candidate.
	return slices.DeleteFunc(listed, func(tool string) bool { return !s.Permits(policy, tool) })
}
