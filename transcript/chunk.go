package transcript

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/turnpike/turnpike/turn"
)

const (
	// MaxChunkBytes is the most that a session file may gain in one turn and still be portable.
	MaxChunkBytes = 256 << 20
	// tailBytes is how much of a file's end Cut checks, to tell cheaply whether the file was only appended to.
	tailBytes = 1024
	// prefixTries bounds how often Restore checksums the local copy in search of a start that is still good.
	prefixTries = 3
)

// ErrBroken means that a session's chunks do not add up to its file.
var ErrBroken = errors.New("the stored session is broken")

var sumTable = crc32.MakeTable(crc32.Castagnoli)

// Extent describes the first Size bytes of a session file.
type Extent struct {
	Size int64
	// Sum is the checksum of all those bytes, and Tail is that of the last tailBytes of them.
	Sum, Tail uint32
}

// chunkHeader is a chunk's first line, as JSON. The compressed bytes that the file gained follow it.
type chunkHeader struct {
	// Previous is the turn whose chunk ends at Offset, and Sum is the checksum of the file up to there.
	Previous turn.ID `json:"previous,omitempty"`
	Offset   int64   `json:"offset"`
	Sum      uint32  `json:"sum"`
}

// Cut returns a chunk with what the session file at path has gained, and the file's new extent. The turn previous cut
// the last chunk, at the extent committed. If the file was rewritten since then, and not just appended to, the chunk
// holds the whole file. An unfinished last line is left for the next chunk.
// The file is taken to end after size bytes, or at its real end if size is 0.
func Cut(path string, size int64, previous turn.ID, committed Extent) (chunk []byte, extent Extent, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Extent{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, Extent{}, err
	}
	size = min(cmp.Or(size, info.Size()), info.Size())
	tail, err := sumOf(file, max(committed.Size-tailBytes, 0), committed.Size)
	if err != nil || tail != committed.Tail || size < committed.Size {
		previous, committed = "", Extent{}
	}
	if size-committed.Size > MaxChunkBytes {
		return nil, Extent{}, fmt.Errorf("the session file grew by more than %d bytes in one turn", MaxChunkBytes)
	}
	gained := make([]byte, size-committed.Size)
	if _, err := file.ReadAt(gained, committed.Size); err != nil {
		return nil, Extent{}, err
	}
	gained = gained[:bytes.LastIndexByte(gained, '\n')+1]
	extent = Extent{Size: committed.Size + int64(len(gained)), Sum: crc32.Update(committed.Sum, sumTable, gained)}
	if extent.Tail, err = sumOf(file, max(extent.Size-tailBytes, 0), extent.Size); err != nil {
		return nil, Extent{}, err
	}
	header, err := json.Marshal(chunkHeader{Previous: previous, Offset: committed.Size, Sum: committed.Sum})
	return append(append(header, '\n'), s2.EncodeBetter(nil, gained)...), extent, err
}

func sumOf(file *os.File, from, to int64) (uint32, error) {
	sum := crc32.New(sumTable)
	_, err := io.CopyN(sum, io.NewSectionReader(file, from, to-from), to-from)
	return sum.Sum32(), err
}

func hasPrefix(file *os.File, size int64, sum uint32) bool {
	found, err := sumOf(file, 0, size)
	return err == nil && found == sum
}

func decodeChunk(chunk []byte) (header chunkHeader, gained []byte, err error) {
	line, packed, _ := bytes.Cut(chunk, []byte{'\n'})
	if size, err := s2.DecodedLen(packed); err != nil || size > MaxChunkBytes {
		return header, nil, ErrBroken
	}
	if err := json.Unmarshal(line, &header); err != nil || header.Offset < 0 {
		return header, nil, ErrBroken
	}
	if gained, err = s2.Decode(nil, packed); err != nil {
		return header, nil, ErrBroken
	}
	return header, gained, nil
}

// Relink returns a chunk for a copy of its session, in which rename gives each turn another id. It also returns the
// turn whose chunk comes before the original, or "" if that starts the file.
func Relink(chunk []byte, rename func(turn.ID) turn.ID) (copied []byte, previous turn.ID, _ error) {
	line, packed, _ := bytes.Cut(chunk, []byte{'\n'})
	var header chunkHeader
	if json.Unmarshal(line, &header) != nil {
		return nil, "", ErrBroken
	}
	if header.Offset > 0 {
		previous = header.Previous
	}
	header.Previous = rename(previous)
	line, err := json.Marshal(header)
	return slices.Concat(line, []byte{'\n'}, packed), previous, err
}

// Extend writes a committed chunk into the local copy at path. If the copy ends before the chunk begins, it is left as
// it is, for Restore to complete.
func Extend(path string, chunk []byte) error {
	header, gained, err := decodeChunk(chunk)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() >= header.Offset {
		_, err = file.WriteAt(gained, header.Offset)
	}
	return errors.Join(err, file.Close())
}

// Restore makes the local copy at path equal to the session file as the turn last committed it, at the extent want. It
// fetches chunks by their turn's id, newest first, and only until it reaches a part that the copy already has.
func Restore(path string, last turn.ID, want Extent, fetch func(turn.ID) ([]byte, error)) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// Each round restores the chunk that ends at end. The first end bytes are still to do, and must have this sum.
	end, sum := want.Size, want.Sum
	tries := 0
	seen := map[turn.ID]bool{}
	for end > 0 {
		if end <= info.Size() && tries < prefixTries {
			tries++
			if hasPrefix(file, end, sum) {
				break
			}
		}
		if seen[last] || last.Check() != nil {
			return ErrBroken
		}
		seen[last] = true
		chunk, err := fetch(last)
		if err != nil {
			return err
		}
		header, gained, err := decodeChunk(chunk)
		if err != nil {
			return err
		}
		if header.Offset+int64(len(gained)) != end || crc32.Update(header.Sum, sumTable, gained) != sum {
			return ErrBroken
		}
		if _, err := file.WriteAt(gained, header.Offset); err != nil {
			return err
		}
		end, sum, last = header.Offset, header.Sum, header.Previous
	}
	if end == 0 && sum != 0 {
		return ErrBroken
	}
	return file.Truncate(want.Size)
}
