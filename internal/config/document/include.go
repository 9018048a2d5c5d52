package document

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const (
	includeKey     = "$include"
	deepestInclude = 10
	// mostBytes bounds all files together, so that files which include others many times over cannot fill the memory.
	mostBytes = 16 << 20
	// leastBytesPerFile is what even an empty file counts for, which bounds the number of files too.
	leastBytesPerFile = 4 << 10
)

// Read parses a file and the files that it includes. A failed $include is reported only when its value is decoded, so
// one in a section that Turnpike ignores does no harm.
func Read(path string) (*Node, Files, error) { return readWith(path, readAny) }

// Reread is Read for files that have been read before. It refuses a pipe.
func Reread(path string) (*Node, Files, error) { return readWith(path, readRegular) }

func readWith(path string, readFile func(string, int) ([]byte, error)) (*Node, Files, error) {
	i := &includer{budget: mostBytes, readFile: readFile, files: Files{Found: map[string]File{}}}
	root, err := i.read(path, nil)
	return root, i.files, err
}

// includer reads files until its budget of bytes is used up.
type includer struct {
	budget   int
	readFile func(path string, limit int) ([]byte, error)
	files    Files
}

// read parses one file and expands its includes. The chain lists the files that led to this one.
func (i *includer) read(path string, chain []string) (*Node, error) {
	switch {
	case slices.Contains(chain, path):
		return nil, fmt.Errorf("the files include each other: %s", strings.Join(append(chain, path), " -> "))
	case len(chain) > deepestInclude:
		return nil, fmt.Errorf("files are included more than %d deep", deepestInclude)
	}
	if i.budget < 0 {
		return nil, tooLarge(path)
	}
	content, err := i.readFile(path, mostBytes)
	i.files.Found[path] = describe(content, err)
	if err != nil {
		return nil, err
	}
	i.budget -= max(len(content), leastBytesPerFile)
	if i.budget < 0 {
		return nil, tooLarge(path)
	}
	root, err := Parse(path, content)
	if err != nil {
		return nil, err
	}
	if root.Present() {
		i.files.Filled = append(i.files.Filled, path)
	} else {
		i.files.Empty = append(i.files.Empty, path)
	}
	i.expand(root, append(slices.Clip(chain), path))
	return root, nil
}

func tooLarge(path string) error {
	return fmt.Errorf("with %s the config passes %d MiB; check the path", path, mostBytes>>20)
}

// expand replaces each $include at or below n with the content of its files. Keys beside the $include override that
// content.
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

// merge combines two values, and may change both. Objects are merged by key, and lists are joined if joinLists is set.
// In every other case, over replaces base.
func merge(base, over *Node, joinLists bool) *Node {
	mergeable := base.kind == object || base.kind == list && joinLists
	switch {
	case base.kind == broken:
		return base
	case base.kind != over.kind || !mergeable:
		return over
	}
	indexOfKey := map[string]int{}
	for index, child := range base.children {
		indexOfKey[child.Name] = index
	}
	for _, child := range over.children {
		index, inBoth := indexOfKey[child.Name]
		if inBoth && base.kind == object {
			base.children[index] = merge(base.children[index], child, joinLists)
			base.children[index].parent = base
		} else {
			base.adopt(child)
		}
	}
	return base
}
