// Package backup writes a snapshot of the store to one file, and restores a store from such a file. docs/backup.md
// describes the format. Package jetstream does the reading and writing of the streams.
package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"math"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/turn"
)

// A file is its first line, then JSON lines compressed with gzip, then the SHA-256 of all that.
const (
	formatName = "turnpike backup "
	firstLine  = formatName + "1\n"
)

// line is one JSON line of a file. The last has the snapshot, and every other a record.
type line struct {
	Record   *jetstream.Record   `json:"record,omitempty"`
	Snapshot *jetstream.Snapshot `json:"snapshot,omitempty"`
}

// encoder writes a file.
type encoder struct {
	out        io.Writer
	sum        hash.Hash
	compressor *gzip.Writer
	lines      *json.Encoder
}

func newEncoder(out io.Writer) (*encoder, error) {
	e := &encoder{out: out, sum: sha256.New()}
	summed := io.MultiWriter(out, e.sum)
	e.compressor = gzip.NewWriter(summed)
	e.lines = json.NewEncoder(e.compressor)
	_, err := io.WriteString(summed, firstLine)
	return e, err
}

func (e *encoder) add(record jetstream.Record) error { return e.lines.Encode(line{Record: &record}) }

func (e *encoder) finish(snapshot jetstream.Snapshot) error {
	if err := errors.Join(e.lines.Encode(line{Snapshot: &snapshot}), e.compressor.Close()); err != nil {
		return err
	}
	_, err := e.out.Write(e.sum.Sum(nil))
	return err
}

var (
	errForeign = errors.New("it is not a Turnpike backup; give a file that `turnpike backup` wrote")
	errNewer   = errors.New("its format is unknown; restore it with the release that wrote it, or a later one")
	errDamaged = errors.New("it is damaged or cut short; copy it again, or use another backup")
)

// File is a backup that has been read once and found whole.
type File struct {
	snapshot jetstream.Snapshot
	records  uint64
	source   io.ReaderAt
	size     int64
}

// Check reads a whole backup, and returns an error unless it is intact. The file must stay open while the result is
// used.
func Check(file *os.File) (*File, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file; a backup is read twice, so save it as one")
	}
	return checkContent(file, info.Size())
}

func checkContent(source io.ReaderAt, size int64) (*File, error) {
	f := &File{source: source, size: size}
	if err := f.checkSum(); err != nil {
		return nil, err
	}
	ended := false
	for read, err := range f.lines() {
		switch {
		case err != nil:
			return nil, err
		case ended || (read.Record == nil) == (read.Snapshot == nil):
			return nil, errDamaged
		case read.Record != nil:
			f.records++
		default:
			f.snapshot = *read.Snapshot
			ended = true
		}
	}
	if !ended {
		return nil, errDamaged
	}
	return f, nil
}

func (f *File) checkSum() error {
	start := make([]byte, len(firstLine))
	count, err := f.source.ReadAt(start, 0)
	switch begin := string(start[:count]); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case strings.HasPrefix(firstLine, begin) && f.size < int64(len(firstLine)+sha256.Size):
		return errDamaged
	case !strings.HasPrefix(begin, formatName):
		return errForeign
	case begin == formatName+"1\r":
		return fmt.Errorf("its line ends were converted, so %w", errDamaged)
	case begin != firstLine:
		return errNewer
	}
	sum, stored := sha256.New(), make([]byte, sha256.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(f.source, 0, f.size-sha256.Size)); err != nil {
		return err
	}
	if _, err := f.source.ReadAt(stored, f.size-sha256.Size); err != nil {
		return err
	}
	if !bytes.Equal(sum.Sum(nil), stored) {
		return errDamaged
	}
	return nil
}

// lines yields the file's lines, and stops after an error. The checksum of gzip notices a change since checkSum.
func (f *File) lines() iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		begin := int64(len(firstLine))
		text, err := gzip.NewReader(io.NewSectionReader(f.source, begin, f.size-begin-sha256.Size))
		if err != nil {
			yield(line{}, fmt.Errorf("%w (%w)", errDamaged, err))
			return
		}
		lines := bufio.NewScanner(text)
		lines.Buffer(make([]byte, 64<<10), math.MaxInt)
		for err == nil && lines.Scan() {
			var read line
			if err = turn.Unmarshal(lines.Bytes(), &read); err == nil && !yield(read, nil) {
				return
			}
		}
		if err := cmp.Or(lines.Err(), err); err != nil {
			yield(line{}, fmt.Errorf("%w (%w)", errDamaged, err))
		}
	}
}
