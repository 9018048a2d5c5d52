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

	"github.com/turnpike/turnpike/backends/clihome"
)

// bookkeeping holds the starts of the lines that resuming does not need. They are left out because the first
// api-request line of each process lists the whole history, so each turn would add more than the one before.
var bookkeeping = [][]byte{
	[]byte(`{"type":"api-request`), []byte(`{"type":"queue-operation"`), []byte(`{"type":"last-prompt"`),
}

var errHole = errors.New("the session file lacks a part of the turn")

// portableCopy keeps a copy of Claude's session file that holds only whole lines, and no bookkeeping.
type portableCopy struct {
	source     clihome.Journal
	sourceInfo fs.FileInfo
	// restored is how much of the source was committed before. No flaw in that part is the fault of a later turn.
	restored int64
	// entries holds the uuids in the copy.
	entries map[string]bool
	// ahead holds the uuids of the stand-ins that the source does not have yet, and leaf that of the newest entry.
	ahead map[string]bool
	leaf  string
}

// update appends to the copy what the source has gained. It starts over if the source is another file than before.
// Claude ignores a write that fails, so update checks the lines: it is an error if an entry is torn, if the entry
// before it is missing, or if one of the wanted uuids is.
func (p *portableCopy) update(sourcePath, copyPath string, wanted []string) error {
	err := p.catchUp(sourcePath, copyPath)
	if len(wanted) == 0 || slices.ContainsFunc(wanted, func(uuid string) bool { return !p.entries[uuid] }) {
		return errors.Join(err, errHole)
	}
	return err
}

func (p *portableCopy) catchUp(sourcePath, copyPath string) error {
	info, err := os.Stat(sourcePath)
	if err != nil {
		return err
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	replaced := p.sourceInfo != nil && (!os.SameFile(info, p.sourceInfo) || info.Size() < p.source.Seen())
	if replaced || p.entries == nil {
		*p = portableCopy{restored: p.restored, entries: map[string]bool{}, ahead: map[string]bool{}}
		flags |= os.O_TRUNC
	}
	p.source.Path, p.sourceInfo = sourcePath, info
	target, err := os.OpenFile(copyPath, flags, 0o600)
	if err != nil {
		return err
	}
	kept := bufio.NewWriter(target)
	err = p.source.Follow(func(line []byte) error { return p.copyLine(line, kept) })
	return errors.Join(err, kept.Flush(), target.Close())
}

func (p *portableCopy) copyLine(line []byte, target io.Writer) error {
	if slices.ContainsFunc(bookkeeping, func(start []byte) bool { return bytes.HasPrefix(line, start) }) {
		return nil
	}
	linked, isNew := p.addEntry(line)
	if !linked && p.source.Seen() >= p.restored {
		return errHole
	}
	if !isNew {
		return nil
	}
	_, err := target.Write(line)
	return err
}

// addEntry records a line's entry, and reports whether it is whole and linked to an earlier one. It is new unless the
// copy has a stand-in for it.
func (p *portableCopy) addEntry(line []byte) (linked, isNew bool) {
	var entry struct {
		UUID   string `json:"uuid"`
		Parent string `json:"parentUuid"`
	}
	if err := json.Unmarshal(line, &entry); err != nil {
		return len(bytes.TrimSpace(line)) == 0, true
	}
	isNew = !p.ahead[entry.UUID]
	delete(p.ahead, entry.UUID)
	if entry.UUID != "" && len(p.ahead) == 0 {
		p.leaf = entry.UUID
	}
	p.entries[entry.UUID] = true
	return entry.Parent == "" || p.entries[entry.Parent], isNew
}
