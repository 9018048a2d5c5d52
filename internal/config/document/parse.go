package document

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"unicode"
	"unicode/utf8"

	"github.com/titanous/json5"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const deepestNesting = 64

var (
	stringPattern = regexp.MustCompile(`^(?:"(?:[^"\\\n]|\\(?s:.))*"|'(?:[^'\\\n]|\\(?s:.))*')`)
	wordPattern   = regexp.MustCompile(`^(?:[\pL\pN\pM\p{Pc}$+.\x{200C}\x{200D}-]|\\u[[:xdigit:]]{4})+`)
	keyPattern    = regexp.MustCompile(`^[\pL\p{Nl}_$][\pL\pN\pM\p{Pc}$\x{200C}\x{200D}]*$`)
)

// Parse reads one JSON5 document, leaving any $include as it is. A file of nothing but comments is empty. Errors never
// quote a value, which may be a secret.
//
// The json5 package reads only the numbers. It keeps no positions, accepts repeated keys and refuses valid escapes.
func Parse(file string, content []byte) (*Node, error) {
	content, err := Clean(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", file, err)
	}
	p := parser{rest: content, line: 1}
	root := &Node{File: file, Line: 1}
	if err := p.skip(root); err != nil || len(p.rest) == 0 {
		return root, err
	}
	root.Line = p.line
	if err := p.value(root, 0); err != nil {
		return nil, err
	}
	if len(p.rest) > 0 {
		return nil, p.errorf(root, "the file goes on after its last closing bracket; check that the brackets match")
	}
	return root, nil
}

// Clean returns a text file's content as UTF-8 with LF line ends and no byte-order mark.
func Clean(content []byte) ([]byte, error) {
	content, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), content)
	return bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), err
}

type parser struct {
	rest []byte
	line int
}

// errorf returns an error that names the current line, and the key of the value that is being parsed.
func (p *parser) errorf(within *Node, format string, args ...any) error {
	here := *within
	here.Line = p.line
	return here.Errorf(format, args...)
}

func (p *parser) take(length int) []byte {
	taken := p.rest[:length]
	p.rest = p.rest[length:]
	p.line += bytes.Count(taken, []byte("\n"))
	return taken
}

func (p *parser) at(prefix string) bool { return bytes.HasPrefix(p.rest, []byte(prefix)) }

// accept consumes prefix if it comes next, and reports whether it did.
func (p *parser) accept(prefix string) bool {
	if !p.at(prefix) {
		return false
	}
	p.take(len(prefix))
	return true
}

// skip consumes white space and comments.
func (p *parser) skip(within *Node) error {
	for {
		trimmed := bytes.TrimLeftFunc(p.rest, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
		p.take(len(p.rest) - len(trimmed))
		switch {
		case p.at("//"):
			end := bytes.IndexAny(p.rest, "\r\n\u2028\u2029")
			if end < 0 {
				end = len(p.rest)
			}
			p.take(end)
		case p.at("/*"):
			end := bytes.Index(p.rest[2:], []byte("*/"))
			if end < 0 {
				return p.errorf(within, "this comment is never closed; end it with */")
			}
			p.take(end + len("/**/"))
		default:
			return nil
		}
	}
}

// value parses one value into n, and consumes the white space on both sides of it.
func (p *parser) value(n *Node, depth int) (err error) {
	if err := p.skip(n); err != nil {
		return err
	}
	switch {
	case depth > deepestNesting:
		err = p.errorf(n, "values are nested more than %d deep", deepestNesting)
	case p.accept("{"):
		n.kind = object
		err = p.members(n, "}", depth)
	case p.accept("["):
		n.kind = list
		err = p.members(n, "]", depth)
	default:
		err = p.scalar(n)
	}
	if err != nil {
		return err
	}
	return p.skip(n)
}

// members parses the content of an object or a list, up to and including its closing bracket.
func (p *parser) members(n *Node, closer string, depth int) error {
	lineOfKey := map[string]int{}
	for separated := true; ; separated = p.accept(",") {
		if err := p.skip(n); err != nil {
			return err
		}
		switch {
		case p.accept(closer):
			return nil
		case len(p.rest) == 0:
			return n.Errorf("the bracket that opens here is never closed; add %s", closer)
		case !separated:
			return p.errorf(n.children[len(n.children)-1], "expected a comma or %s after this value", closer)
		}
		child := &Node{File: n.File, Line: p.line}
		if n.kind == object {
			var err error
			if child.Name, err = p.key(n); err != nil {
				return err
			}
		}
		n.adopt(child)
		if first, repeated := lineOfKey[child.Name]; repeated {
			return child.Errorf("this key is already set on line %d; keep one of the two", first)
		}
		lineOfKey[child.Name] = child.Line
		if n.kind == object && !p.accept(":") {
			return p.errorf(child, "expected a colon after this key; "+
				"a key with other characters than letters, digits and _ needs quotes")
		}
		if err := p.value(child, depth+1); err != nil {
			return err
		}
	}
}

func (p *parser) key(within *Node) (name string, err error) {
	word := wordPattern.Find(p.rest)
	name, _ = unescape(string(word)) // A word holds only valid escapes.
	switch {
	case p.at(`"`) || p.at("'"):
		if name, err = p.quoted(); err != nil {
			return "", p.errorf(within, "%w", err)
		}
	case keyPattern.MatchString(name):
		p.take(len(word))
	case word != nil:
		return "", p.errorf(within, "the key %.80q needs quotes", word)
	default:
		return "", p.errorf(within, "expected a key or }, not %.1q", p.rest)
	}
	return name, p.skip(within)
}

func (p *parser) quoted() (value string, err error) {
	literal := stringPattern.Find(p.rest)
	switch {
	case literal == nil:
		return "", errors.New("this string is not closed on its line; add the closing quote")
	case !utf8.Valid(literal):
		return "", errors.New("this string is not UTF-8; save the file as UTF-8")
	}
	if value, err = unescape(string(literal[1 : len(literal)-1])); err != nil {
		return "", err
	}
	p.take(len(literal))
	return value, nil
}

func (p *parser) scalar(n *Node) (err error) {
	if p.at(`"`) || p.at("'") {
		n.kind = text
		if n.text, err = p.quoted(); err != nil {
			return p.errorf(n, "%w", err)
		}
		return nil
	}
	word := p.take(len(wordPattern.Find(p.rest)))
	switch string(word) {
	case "null":
	case "true", "false":
		n.kind = boolean
		n.boolean = word[0] == 't'
	default:
		n.kind = number
		if err := json5.Unmarshal(word, &n.number); err != nil {
			return p.errorf(n, `expected a value; put text in straight "quotes"`)
		}
	}
	return nil
}
