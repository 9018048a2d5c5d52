// Package shell decides whether a command line is on a list of prefixes, such as "make test". It goes by the words
// that a shell would make of the line, and knows only the simplest line: one command whose words are written out.
package shell

import (
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// longestLine bounds the parser's work. A longer line is on no list.
const longestLine = 64 << 10

// Prefix is the first words of a command.
type Prefix struct {
	// Text is the prefix as it was written.
	Text  string
	words []word
}

// ParsePrefix reads a prefix, which is written as the command would be.
func ParsePrefix(text string) (Prefix, error) {
	words, simple := split(text)
	switch {
	case !simple:
		return Prefix{}, errors.New(`is not the start of one simple command, such as "make test"; ` +
			"it may have quotes, but no list, pipe, redirection, assignment or expansion")
	case slices.ContainsFunc(words, func(w word) bool { return w.glob }):
		return Prefix{}, errors.New("has a wildcard; give only the first words, since any arguments may follow them")
	default:
		return Prefix{Text: text, words: words}, nil
	}
}

// Allows reports whether a command line runs one command that starts with one of the prefixes, and does nothing else.
func Allows(prefixes []Prefix, line string) bool {
	words, simple := split(line)
	return simple && slices.ContainsFunc(prefixes, func(prefix Prefix) bool {
		count := len(prefix.words)
		return count > 0 && count <= len(words) && slices.Equal(prefix.words, words[:count])
	})
}

// word is one argument, without its quotes.
type word struct {
	text string
	// glob says that the shell may replace the word with the names of files.
	glob bool
}

// split returns the words of a line. It returns false unless the line is one command with nothing to expand but globs.
func split(line string) (words []word, simple bool) {
	// Shells and parsers disagree about other control characters, and about where a line may be continued.
	odd := func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' }
	if len(line) > longestLine || !utf8.ValidString(line) || strings.ContainsFunc(line, odd) ||
		strings.Contains(line, "\\\n") {
		return nil, false
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(line), "")
	if err != nil || len(file.Stmts) != 1 || len(file.Last) > 0 {
		return nil, false
	}
	statement := file.Stmts[0]
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Assigns) > 0 || len(statement.Redirs) > 0 || len(statement.Comments) > 0 ||
		statement.Negated || statement.Background || statement.Coprocess || statement.Disown {
		return nil, false
	}
	for _, argument := range call.Args {
		next, written := readWord(argument)
		if !written {
			return nil, false
		}
		words = append(words, next)
	}
	return words, true
}

// readWord returns false for a word that a shell would expand, other than as a glob.
func readWord(argument *syntax.Word) (_ word, written bool) {
	var reader wordReader
	for _, part := range argument.Parts {
		if !reader.addPart(part, false) {
			return word{}, false
		}
	}
	bare := reader.bare.String()
	_, afterBrace, _ := strings.Cut(bare, "{")
	braces := strings.Contains(afterBrace, ",") || strings.Contains(afterBrace, "..")
	// A leading = is zsh's way to name a command's path.
	home := strings.HasPrefix(bare, "~") || strings.HasPrefix(bare, "=") && bare != "=" ||
		strings.Contains(bare, "=~") || strings.Contains(bare, ":~")
	return word{text: reader.text.String(), glob: strings.ContainsAny(bare, "*?[")}, !braces && !home
}

// wordReader puts a word together from its parts.
type wordReader struct {
	text strings.Builder
	// bare is the word with an underscore for whatever is quoted, and so has all that is special to a shell.
	bare strings.Builder
}

func (r *wordReader) addPart(part syntax.WordPart, quoted bool) (written bool) {
	switch part := part.(type) {
	case *syntax.Lit:
		return r.addLiteral(part.Value, quoted)
	case *syntax.SglQuoted:
		r.text.WriteString(part.Value)
		r.bare.WriteByte('_')
		return !part.Dollar
	case *syntax.DblQuoted:
		r.bare.WriteByte('_')
		return !part.Dollar && !slices.ContainsFunc(part.Parts, func(inner syntax.WordPart) bool {
			return !r.addPart(inner, true)
		})
	default:
		return false
	}
}

func (r *wordReader) addLiteral(text string, quoted bool) (written bool) {
	for index := 0; index < len(text); index++ {
		switch char := text[index]; {
		case char == '\\' && index == len(text)-1, char == '$', char == '`':
			return false // Some shell makes more of these than the parser does.
		case char == '\\' && (!quoted || strings.IndexByte("$`\"\\", text[index+1]) >= 0):
			index++
			r.text.WriteByte(text[index])
			r.bare.WriteByte('_')
		case quoted:
			r.text.WriteByte(char)
		default:
			r.text.WriteByte(char)
			r.bare.WriteByte(char)
		}
	}
	return true
}
