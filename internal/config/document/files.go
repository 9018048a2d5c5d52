package document

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
)

// File is what one reading found at a path. Two are equal if nothing has changed in between.
type File struct {
	// sum covers the content, because a change may keep a file's size and time.
	sum [sha256.Size]byte
	// failure is why the file could not be read.
	failure string
}

// Files describes the files that a document was read from, and those that it named in vain.
type Files struct {
	// Found holds each file by its path.
	Found map[string]File
	// Filled holds the paths of the files that had a value, and Empty those that had none.
	Filled, Empty []string
}

// Reread returns what is at the same paths now.
func (f Files) Reread() map[string]File {
	now := map[string]File{}
	for path := range f.Found {
		now[path] = describe(readRegular(path, mostBytes))
	}
	return now
}

func describe(content []byte, err error) File {
	if err != nil {
		return File{failure: err.Error()}
	}
	return File{sum: sha256.Sum256(content)}
}

// readAny reads a file or a pipe, up to one byte past the limit.
func readAny(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(limit)+1))
}

// readRegular is readAny for a second reading, which a pipe would hold up for ever.
func readRegular(path string, limit int) ([]byte, error) {
	if !Rereadable(path) {
		return nil, fmt.Errorf("%s is not a regular file, so it cannot be read again", path)
	}
	return readAny(path, limit)
}

// Rereadable reports whether there is a regular file at the path, or nothing yet.
func Rereadable(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular()
}

// WriteValue writes the value in a form that is equal for equal values, wherever in a file they stand.
func (n *Node) WriteValue(to io.Writer) {
	fmt.Fprintf(to, "%q %d %q %v %t %d\n", n.Name, n.kind, n.text, n.number, n.boolean, len(n.children))
	for _, child := range n.children {
		child.WriteValue(to)
	}
}
