package clisettings

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// mcpStart begins the name of an MCP server's tool in all three CLIs.
const mcpStart = "mcp_"

// Offer is the set of tools that a model is offered, by the names that the CLI's hooks see. A hook is a command that a
// CLI runs at some event, such as before a tool call, and its matcher says for which tools.
type Offer struct {
	// Tools holds the names that are known.
	Tools []string
	// AllOwnTools says that every tool of the CLI's own is on, whatever its name.
	AllOwnTools bool
	// serverPrefixes holds the start of the names of each MCP server whose tools are unknown until it is connected.
	serverPrefixes []string
}

// AddServers adds the tools of MCP servers. name returns what the CLI calls a server's tool.
func (o *Offer) AddServers(servers []backends.MCPServer, name func(server, tool string) string) {
	for _, server := range servers {
		for _, tool := range server.Tools {
			o.Tools = append(o.Tools, name(server.Name, tool.Name))
		}
		if server.Tools == nil {
			o.serverPrefixes = append(o.serverPrefixes, underscored(name(server.Name, "")))
		}
	}
}

// IsEmpty reports whether the model has no tool at all, so that there is nothing to restrict.
func (o *Offer) IsEmpty() bool {
	return len(o.Tools) == 0 && !o.AllOwnTools && len(o.serverPrefixes) == 0
}

var (
	nameList      = regexp.MustCompile(`^[\w\- ,|]+$`)
	nameSeparator = regexp.MustCompile(`[ ,|]+`)
	notInName     = regexp.MustCompile(`\W`)
)

// underscored hides the differences in how the CLIs spell a server's name that has punctuation in it.
func underscored(name string) string { return notInName.ReplaceAllString(name, "_") }

// MayMatch reports whether a matcher of Claude's or Codex's can match an offered tool. One that holds only names, as
// "Edit|Write" does, matches exactly those. Any other is a pattern.
func (o *Offer) MayMatch(matcher string) bool {
	if nameList.MatchString(matcher) && strings.TrimSpace(matcher) != "" {
		matcher = "^(?:" + nameSeparator.ReplaceAllString(matcher, "|") + ")$"
	}
	return o.MayMatchPattern(matcher, nil)
}

// MayMatchPattern reports whether a regular expression can match any part of an offered tool's name. In doubt it can.
// ownTools are the CLI's own: a pattern that spells out one of them is not taken to mean an MCP tool too.
func (o *Offer) MayMatchPattern(pattern string, ownTools []string) bool {
	pattern = strings.TrimSpace(pattern)
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return !o.IsEmpty() // It is "*", which means every tool, or has syntax that only the CLI knows.
	}
	parsed, _ := syntax.Parse(pattern, syntax.Perl) // It has just compiled.
	mayStartName := func(start matchStart) bool { return o.mayStartUnknownName(start, ownTools) }
	return slices.ContainsFunc(o.Tools, compiled.MatchString) || slices.ContainsFunc(matchStarts(parsed), mayStartName)
}

// mayStartUnknownName reports whether a match can lie in the name of an offered tool that is not in Tools.
func (o *Offer) mayStartUnknownName(start matchStart, ownTools []string) bool {
	text, anchored := strings.CutPrefix(start.text, "^")
	namesServer := strings.HasPrefix(text, mcpStart)
	if o.AllOwnTools && !namesServer {
		return true
	}
	if !anchored && !namesServer {
		// The match could lie in the part of a name that the server chooses.
		namesOwnTool := start.complete && slices.Contains(ownTools, text)
		return len(o.serverPrefixes) > 0 && !namesOwnTool
	}
	text = underscored(text)
	return slices.ContainsFunc(o.serverPrefixes, func(prefix string) bool {
		return strings.HasPrefix(text, prefix) || strings.HasPrefix(prefix, text)
	})
}

// matchStart is literal text with which a match can start. It begins with "^" if the match is anchored.
type matchStart struct {
	text string
	// complete says that the text is all of the match.
	complete bool
}

// matchStarts returns a list such that every match of the pattern starts with one of its entries.
func matchStarts(pattern *syntax.Regexp) (starts []matchStart) {
	switch {
	case pattern.Op == syntax.OpLiteral && pattern.Flags&syntax.FoldCase == 0:
		return []matchStart{{text: string(pattern.Rune), complete: true}}
	case pattern.Op == syntax.OpBeginText:
		return []matchStart{{text: "^", complete: true}}
	case pattern.Op == syntax.OpEmptyMatch:
		return []matchStart{{complete: true}}
	case pattern.Op == syntax.OpAlternate || pattern.Op == syntax.OpCapture:
		for _, choice := range pattern.Sub {
			starts = append(starts, matchStarts(choice)...)
		}
		return starts
	case pattern.Op == syntax.OpConcat:
		starts = []matchStart{{complete: true}}
		for _, part := range pattern.Sub {
			starts = extend(starts, matchStarts(part))
		}
		return starts
	}
	return []matchStart{{}}
}

// extend continues each complete start with each of next. It stops short when the list would grow long.
func extend(starts, next []matchStart) (extended []matchStart) {
	const mostStarts = 256
	for _, start := range starts {
		if !start.complete || len(starts)*len(next) > mostStarts {
			extended = append(extended, matchStart{text: start.text})
			continue
		}
		for _, rest := range next {
			extended = append(extended, matchStart{text: start.text + rest.text, complete: rest.complete})
		}
	}
	return extended
}
