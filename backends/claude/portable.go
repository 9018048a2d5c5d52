package claude

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// bookkeeping starts the lines of a session file that resuming does not need. The first api-request line of each
// process lists the whole history, so a turn's share of the file would grow with the conversation.
var bookkeeping = [][]byte{[]byte(`{"type":"api-request`), []byte(`{"type":"queue-operation"`), []byte(`{"type":"last-prompt"`)}

var errHole = errors.New("the session file lacks a part of the turn")

// portableCopy follows Claude's session file with a copy that holds only whole lines, and no bookkeeping.
type portableCopy struct {
	source fs.FileInfo
	offset int64
	// restored is how much of the source was committed before. No flaw in that part is the fault of a later turn.
	restored int64
	// entries holds the uuids in the copy.
	entries map[string]bool
}

// update appends to the copy what the source has gained. It starts over if that is another file than before.
// Claude passes over a failed write in silence, so it is an error if an entry is torn, or lacks the one before it,
// or if a wanted one is missing.
func (p *portableCopy) update(sourcePath, copyPath string, wanted []string) error {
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
		p.source, p.offset, p.entries, flags = info, 0, map[string]bool{}, flags|os.O_TRUNC
	}
	target, err := os.OpenFile(copyPath, flags, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(p.copyLines(io.NewSectionReader(source, p.offset, info.Size()-p.offset), target), target.Close())
	if len(wanted) == 0 || slices.ContainsFunc(wanted, func(uuid string) bool { return !p.entries[uuid] }) {
		return errors.Join(err, errHole)
	}
	return err
}

func (p *portableCopy) copyLines(gained io.Reader, target io.Writer) error {
	lines, kept := bufio.NewReader(gained), bufio.NewWriter(target)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return kept.Flush()
		}
		if err == nil && !slices.ContainsFunc(bookkeeping, func(start []byte) bool { return bytes.HasPrefix(line, start) }) {
			if !p.follows(line) && p.offset >= p.restored {
				return errHole
			}
			_, err = kept.Write(line)
		}
		if err != nil {
			return err
		}
		p.offset += int64(len(line))
	}
}

// follows records a line's entry, and reports whether it is whole and linked to an earlier one.
func (p *portableCopy) follows(line []byte) bool {
	var entry struct {
		UUID   string `json:"uuid"`
		Parent string `json:"parentUuid"`
	}
	if json.Unmarshal(line, &entry) != nil {
		return len(bytes.TrimSpace(line)) == 0
	}
	p.entries[entry.UUID] = true
	return entry.Parent == "" || p.entries[entry.Parent]
}
