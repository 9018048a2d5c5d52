package document

import (
	"errors"
	"iter"
	"regexp"
	"strings"
)

var (
	errUnset      = errors.New("unset or empty")
	errUnreadable = errors.New("cannot be read")
)

var variablePattern = regexp.MustCompile(`(\$?)\$\{([A-Z_][A-Z0-9_]*)\}`)

// expand returns a string with each ${NAME} replaced by its value, and each $${NAME} by the text ${NAME}.
func (d *Decoder) expand(n *Node) string {
	if strings.ContainsRune(n.text, 0) {
		d.Failf(n, "holds a NUL character, which no path, argument or variable can; remove it")
	}
	return variablePattern.ReplaceAllStringFunc(n.text, func(reference string) string {
		if strings.HasPrefix(reference, "$$") {
			return reference[1:]
		}
		name := strings.Trim(reference, "${}")
		value := d.Getenv(name)
		if value == "" {
			const format = "the variable %s is %w; set it, or write $%s for the text itself"
			d.Failf(n, format, name, errUnset, reference)
		}
		return value
	})
}

// isSecretRef reports whether the value is OpenClaw's other way to give a secret: {source: "env", id: "NAME"}.
func (n *Node) isSecretRef() bool {
	return n.kind == object && n.Get("source").IsText() && n.Get("id").IsText()
}

func (d *Decoder) resolveSecretRef(ref *Node) string {
	source, name := ref.Get("source").text, ref.Get("id").text
	if source != "env" {
		d.Failf(ref, `a secret with the source %.40q %w; put it in a variable, and write "${NAME}"`,
			source, errUnreadable)
		return ""
	}
	value := d.Getenv(name)
	if value == "" {
		d.Failf(ref, "the variable %.80s is %w; set it", name, errUnset)
	}
	return value
}

// Variables yields each variable that the tree refers to, with the value that holds the reference.
func (n *Node) Variables() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		if n.isSecretRef() && n.Get("source").text == "env" && !yield(n.Get("id").text, n) {
			return
		}
		for _, match := range variablePattern.FindAllStringSubmatch(n.text, -1) {
			if match[1] == "" && !yield(match[2], n) {
				return
			}
		}
		for _, child := range n.children {
			for name, holder := range child.Variables() {
				if !yield(name, holder) {
					return
				}
			}
		}
	}
}

// Texts yields each string in the tree with its node, as it is written.
func (n *Node) Texts() iter.Seq2[*Node, string] {
	return func(yield func(*Node, string) bool) {
		if n.kind == text && !yield(n, n.text) {
			return
		}
		for _, child := range n.children {
			for node, text := range child.Texts() {
				if !yield(node, text) {
					return
				}
			}
		}
	}
}
