package claude

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// bookkeeping starts the lines of a session file that resuming does not need. The first api-request line of each
// process lists the whole history, so a turn's share of the file would grow with the conversation.
var bookkeeping = [][]byte{[]byte(`{"type":"api-request`), []byte(`{"type":"queue-operation"`), []byte(`{"type":"last-prompt"`)}

// portableCopy follows Claude's session file with a copy that holds only whole lines, and no bookkeeping.
type portableCopy struct {
	source fs.FileInfo
	offset int64
}

// update appends to the copy what the source has gained. It starts over if that is another file than before.
func (p *portableCopy) update(sourcePath, copyPath string) error {
	source, err := os.Open(sourcePath)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !os.SameFile(info, p.source) || info.Size() < p.offset {
		p.source, p.offset, flags = info, 0, flags|os.O_TRUNC
	}
	target, err := os.OpenFile(copyPath, flags, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(p.copyLines(io.NewSectionReader(source, p.offset, info.Size()-p.offset), target), target.Close())
}

func (p *portableCopy) copyLines(gained io.Reader, target io.Writer) error {
	lines, kept := bufio.NewReader(gained), bufio.NewWriter(target)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return kept.Flush()
		}
		if err == nil && !slices.ContainsFunc(bookkeeping, func(start []byte) bool { return bytes.HasPrefix(line, start) }) {
			_, err = kept.Write(line)
		}
		if err != nil {
			return err
		}
		p.offset += int64(len(line))
	}
}
