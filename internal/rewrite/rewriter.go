// Package rewrite applies the config's text transforms: regular expressions that are replaced in what goes to a model,
// and in its answer while that is still arriving.
package rewrite

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/turnpike/turnpike/backends"
)

// Rewriter applies text transforms. It is safe for concurrent use, and a nil one leaves all text as it is.
type Rewriter struct {
	input, output []*rewriteRule
}

type rewriteRule struct {
	from *regexp.Regexp
	// to is a template for regexp.Expand.
	to      string
	program *syntax.Prog
	// opens says which ASCII characters a match may begin at.
	opens [utf8.RuneSelf]bool
}

// New compiles the rules, which apply in the order given. From is in Go's RE2 syntax. In To, $1 and ${name}
// are groups, $& is the whole match and $$ is a dollar sign. The error names the broken rule and the fix.
func New(transforms ...backends.Transforms) (*Rewriter, error) {
	r := &Rewriter{}
	for _, set := range transforms {
		input, err := compileRules("input", set.Input)
		if err != nil {
			return nil, err
		}
		output, err := compileRules("output", set.Output)
		if err != nil {
			return nil, err
		}
		r.input = append(r.input, input...)
		r.output = append(r.output, output...)
	}
	return r, nil
}

func compileRules(side string, replacements []backends.Replacement) ([]*rewriteRule, error) {
	rules := make([]*rewriteRule, len(replacements))
	for i, replacement := range replacements {
		rule, err := compileRule(replacement.From)
		if err != nil {
			return nil, fmt.Errorf(`textTransforms.%s[%d].from %q: %w; write RE2 syntax, `+
				`which has no lookaround or backreference, and put \ before punctuation that is meant literally`,
				side, i, replacement.From, err)
		}
		rule.to, err = expandTemplate(rule.from, replacement.To)
		if err != nil {
			return nil, fmt.Errorf("textTransforms.%s[%d].to: %w", side, i, err)
		}
		rules[i] = rule
	}
	return rules, nil
}

func compileRule(expression string) (*rewriteRule, error) {
	if expression == "" {
		return nil, errors.New("the expression is empty")
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	rule := &rewriteRule{}
	rule.program, err = syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	rule.findOpenings(uint32(rule.program.Start), make([]bool, len(rule.program.Inst)))
	rule.from, err = regexp.Compile(expression)
	return rule, err
}

// findOpenings fills in opens, by following the program from pc to each instruction that takes a character.
func (r *rewriteRule) findOpenings(pc uint32, seen []bool) {
	if seen[pc] {
		return
	}
	seen[pc] = true
	switch inst := &r.program.Inst[pc]; inst.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		r.findOpenings(inst.Out, seen)
		r.findOpenings(inst.Arg, seen)
	case syntax.InstCapture, syntax.InstNop, syntax.InstEmptyWidth:
		r.findOpenings(inst.Out, seen)
	case syntax.InstFail:
	default:
		for c := range r.opens {
			r.opens[c] = r.opens[c] || inst.Op == syntax.InstMatch || inst.MatchRune(rune(c))
		}
	}
}

var groupReference = regexp.MustCompile(`\$(?:[$&]|\d+|\{\w+\}|<\w+>|\w*)`)

// expandTemplate puts braces around every reference. Left alone, Go would read $1st as an empty group named "1st",
// where JavaScript, and so OpenClaw, reads group 1 and then "st".
func expandTemplate(from *regexp.Regexp, to string) (template string, err error) {
	template = groupReference.ReplaceAllStringFunc(to, func(reference string) string {
		name := strings.Trim(reference, "${}<>")
		number, parseErr := strconv.Atoi(name)
		isNumber := parseErr == nil
		isBracketed := name != reference[1:]
		switch {
		case name == "":
			return "$$"
		case name == "&":
			return "${0}"
		case isNumber && number <= from.NumSubexp():
			return "${" + strconv.Itoa(number) + "}"
		case slices.Contains(from.SubexpNames(), name):
			return "${" + name + "}"
		case isNumber || isBracketed:
			err = fmt.Errorf("%s names no group of %q; write $$ for a dollar sign, "+
				"or ${1} for a group that a digit follows", reference, from)
		}
		return "$" + reference
	})
	return template, err
}

// Input rewrites text that is on its way to a model.
func (r *Rewriter) Input(text string) string {
	if r == nil {
		return text
	}
	return applyRules(r.input, text)
}

// Output rewrites a whole message from a model.
func (r *Rewriter) Output(text string) string {
	if r == nil {
		return text
	}
	return applyRules(r.output, text)
}

func applyRules(rules []*rewriteRule, text string) string {
	// An empty text stays empty. Otherwise a rule such as ^ would create a system prompt or an answer from nothing.
	if text == "" {
		return ""
	}
	for _, rule := range rules {
		text = rule.from.ReplaceAllString(text, rule.to)
	}
	return text
}

// textFilter rewrites one message as it arrives. Its pieces add up to what Output gives for the whole message.
type textFilter struct {
	rules []*ruleScanner
	begun bool
}

// NewFilter returns a filter that applies the output rules to one message.
func (r *Rewriter) NewFilter() backends.TextFilter {
	filter := &textFilter{}
	if r != nil {
		for _, rule := range r.output {
			filter.rules = append(filter.rules, newRuleScanner(rule))
		}
	}
	return filter
}

// Write implements backends.TextFilter.
func (f *textFilter) Write(text string, last bool) string {
	f.begun = f.begun || text != ""
	if !f.begun {
		return ""
	}
	for _, rule := range f.rules {
		text = rule.write(text, last)
	}
	return text
}
