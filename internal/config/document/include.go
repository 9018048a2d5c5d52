package document

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	includeKey     = "$include"
	deepestInclude = 10
	// The budget covers all files together, so that files which include each other many times over cannot fill the memory.
	mostBytes, leastBytesPerFile = 16 << 20, 4 << 10
)

// Read parses a file and the files that it includes. A failed $include is reported only when its place is decoded.
func Read(path string) (*Node, error) {
	return (&includer{budget: mostBytes}).read(path, nil)
}

type includer struct{ budget int }

func (i *includer) read(path string, chain []string) (*Node, error) {
	switch {
	case slices.Contains(chain, path):
		return nil, fmt.Errorf("the files include each other: %s", strings.Join(append(chain, path), " -> "))
	case len(chain) > deepestInclude:
		return nil, fmt.Errorf("files are included more than %d deep", deepestInclude)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(i.budget)+1))
	if err != nil {
		return nil, err
	}
	if i.budget -= max(len(content), leastBytesPerFile); i.budget < 0 {
		return nil, fmt.Errorf("with %s the config passes %d MiB; check the path", path, mostBytes>>20)
	}
	root, err := Parse(path, content)
	if err != nil {
		return nil, err
	}
	i.expand(root, append(slices.Clip(chain), path))
	return root, nil
}

// expand replaces each $include at or below n with what it names, under its sibling keys.
func (i *includer) expand(n *Node, chain []string) {
	for _, child := range n.children {
		i.expand(child, chain)
	}
	directive := n.Get(includeKey)
	if !directive.Present() {
		return
	}
	n.children = slices.DeleteFunc(n.children, func(child *Node) bool { return child == directive })
	included, err := i.readAll(directive, chain)
	if err == nil && len(n.children) > 0 && included.kind != object && included.kind != broken {
		err = directive.Errorf("beside other keys, the included file must hold an object")
	}
	if err != nil {
		included = &Node{kind: broken, err: err}
	}
	if len(n.children) > 0 {
		included = merge(included, n, false)
	}
	included.Name, included.parent = n.Name, n.parent
	*n = *included
	for _, child := range n.children {
		child.parent = n
	}
}

func (i *includer) readAll(directive *Node, chain []string) (*Node, error) {
	paths := []*Node{directive}
	if directive.kind == list {
		paths = directive.children
	}
	merged := &Node{File: directive.File, Line: directive.Line, kind: object}
	for index, name := range paths {
		if name.kind != text {
			return nil, name.Errorf("must be a path or a list of paths")
		}
		path := name.text
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(name.File), path)
		}
		next, err := i.read(path, chain)
		switch {
		case err != nil:
			return nil, name.Errorf("%w", err)
		case !next.Present():
		case index == 0:
			merged = next
		default:
			merged = merge(merged, next, true)
		}
	}
	return merged, nil
}

// merge lays over on base, reusing both. Objects merge by key, lists are joined if asked, and otherwise over wins.
func merge(base, over *Node, joinLists bool) *Node {
	switch {
	case base.kind == broken:
		return base
	case base.kind != over.kind || base.kind != object && (base.kind != list || !joinLists):
		return over
	}
	indexOfKey := map[string]int{}
	for index, child := range base.children {
		indexOfKey[child.Name] = index
	}
	for _, child := range over.children {
		if index, both := indexOfKey[child.Name]; both && base.kind == object {
			base.children[index] = merge(base.children[index], child, joinLists)
			base.children[index].parent = base
		} else {
			base.adopt(child)
		}
	}
	return base
}
