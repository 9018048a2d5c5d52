// Package document reads JSON5 files into a tree in which every value knows its file, line and key,
// and decodes that tree into structs with errors that name all three.
package document

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type kind int

const (
	absent kind = iota // also null
	text
	number
	boolean
	list
	object
	// broken stands for a failed $include. It is an error only if someone reads it.
	broken
)

// Node is one value, or the place where a value would be. The zero Node is an empty document.
type Node struct {
	File string
	Line int
	// Name is the value's key in its object, or its index in its list.
	Name string

	kind     kind
	text     string
	number   float64
	boolean  bool
	children []*Node
	parent   *Node
	err      error
}

// Present reports whether the value is given and not null.
func (n *Node) Present() bool { return n.kind != absent }

// IsText reports whether the value is a string.
func (n *Node) IsText() bool { return n.kind == text }

// Truthy reports whether the value is given and is none of false, 0 and "".
func (n *Node) Truthy() bool {
	return n.kind == list || n.kind == object || n.boolean || n.number != 0 || n.text != ""
}

// Get descends by keys or indexes. It never returns nil: a missing value comes back as a node that is not Present and
// has its parent's line, so that an error can still point at it.
func (n *Node) Get(path ...string) *Node {
	for _, name := range path {
		if i := slices.IndexFunc(n.children, func(child *Node) bool { return child.Name == name }); i >= 0 {
			n = n.children[i]
		} else {
			n = &Node{File: n.File, Line: n.Line, Name: name, parent: n}
		}
	}
	return n
}

// Children returns the values of an object or the items of a list, and nothing for any other value.
func (n *Node) Children() []*Node { return n.children }

// Index returns an item of a list, as Get does.
func (n *Node) Index(i int) *Node { return n.Get(strconv.Itoa(i)) }

var plainKey = regexp.MustCompile(`^[\w$-]+$`)

// Key returns the value's full key, such as agents.list[0].id.
func (n *Node) Key() string {
	switch {
	case n.parent == nil:
		return ""
	case n.parent.kind == list:
		return n.parent.Key() + "[" + n.Name + "]"
	case plainKey.MatchString(n.Name):
		return strings.TrimPrefix(n.parent.Key()+"."+n.Name, ".")
	}
	return fmt.Sprintf("%s[%.80q]", n.parent.Key(), n.Name)
}

// Errorf returns an error that starts with the value's file, line and key.
func (n *Node) Errorf(format string, args ...any) error {
	place := ""
	if n.File != "" {
		place = fmt.Sprintf("%s:%d: ", n.File, n.Line)
	}
	if key := n.Key(); key != "" {
		place += key + ": "
	}
	return fmt.Errorf("%s%w", place, fmt.Errorf(format, args...))
}

// adopt makes child the last of n's children. In a list it is named by its index.
func (n *Node) adopt(child *Node) {
	if n.kind == list {
		child.Name = strconv.Itoa(len(n.children))
	}
	child.parent = n
	n.children = append(n.children, child)
}
