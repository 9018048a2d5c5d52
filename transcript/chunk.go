package transcript

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/klauspost/compress/s2"

	"github.com/turnpike/turnpike/turn"
)

const (
	// MaxChunkBytes is the most that a session file may gain in one turn and still be portable.
	MaxChunkBytes = 256 << 20
	tailBytes     = 1024
	// prefixTries bounds how often a restore reads the local copy in search of a part that is still good.
	prefixTries = 3
)

// ErrBroken means that a session's chunks do not add up to its file.
var ErrBroken = errors.New("the stored session is broken")

var sumTable = crc32.MakeTable(crc32.Castagnoli)

// Extent describes the first Size bytes of a session file.
type Extent struct {
	Size int64
	// Sum covers them all, and Tail the last few.
	Sum, Tail uint32
}

// chunkHead is a chunk's first line. The compressed bytes that the file gained follow it.
type chunkHead struct {
	// Previous is the turn whose chunk ends at Offset, and Sum covers the bytes up to there.
	Previous turn.ID `json:"previous,omitempty"`
	Offset   int64   `json:"offset"`
	Sum      uint32  `json:"sum"`
}

// Cut returns what a session file has gained since the turn previous committed it, and its new extent. If the file is
// no longer an extension of that, the chunk is the whole file. A torn last line is left for the next chunk.
func Cut(path string, previous turn.ID, committed Extent) (chunk []byte, extent Extent, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Extent{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, Extent{}, err
	}
	if tail, err := sumOf(file, max(committed.Size-tailBytes, 0), committed.Size); err != nil || tail != committed.Tail {
		previous, committed = "", Extent{}
	}
	if info.Size()-committed.Size > MaxChunkBytes {
		return nil, Extent{}, fmt.Errorf("the session file grew by more than %d bytes in one turn", MaxChunkBytes)
	}
	gained := make([]byte, max(info.Size()-committed.Size, 0))
	if _, err := file.ReadAt(gained, committed.Size); err != nil {
		return nil, Extent{}, err
	}
	gained = gained[:bytes.LastIndexByte(gained, '\n')+1]
	extent = Extent{Size: committed.Size + int64(len(gained)), Sum: crc32.Update(committed.Sum, sumTable, gained)}
	if extent.Tail, err = sumOf(file, max(extent.Size-tailBytes, 0), extent.Size); err != nil {
		return nil, Extent{}, err
	}
	head, err := json.Marshal(chunkHead{Previous: previous, Offset: committed.Size, Sum: committed.Sum})
	return append(append(head, '\n'), s2.EncodeBetter(nil, gained)...), extent, err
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

func openChunk(chunk []byte) (head chunkHead, gained []byte, err error) {
	line, packed, _ := bytes.Cut(chunk, []byte{'\n'})
	if size, err := s2.DecodedLen(packed); err != nil || size > MaxChunkBytes || json.Unmarshal(line, &head) != nil || head.Offset < 0 {
		return head, nil, ErrBroken
	}
	if gained, err = s2.Decode(nil, packed); err != nil {
		return head, nil, ErrBroken
	}
	return head, gained, nil
}

// Extend adds a committed chunk to a local copy, unless the copy stops short of it.
func Extend(path string, chunk []byte) error {
	head, gained, err := openChunk(chunk)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() >= head.Offset {
		_, err = file.WriteAt(gained, head.Offset)
	}
	return errors.Join(err, file.Close())
}

// Restore makes the local copy at path exactly the session as the turn last committed it. It fetches chunks newest
// first, and only until it reaches what the copy already has.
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
	end, sum, tries := want.Size, want.Sum, 0
	for seen := map[turn.ID]bool{}; end > 0; {
		if end <= info.Size() && tries < prefixTries {
			if tries++; hasPrefix(file, end, sum) {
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
		head, gained, err := openChunk(chunk)
		if err != nil || head.Offset+int64(len(gained)) != end || crc32.Update(head.Sum, sumTable, gained) != sum {
			return ErrBroken
		}
		if _, err := file.WriteAt(gained, head.Offset); err != nil {
			return err
		}
		end, sum, last = head.Offset, head.Sum, head.Previous
	}
	if end == 0 && sum != 0 {
		return ErrBroken
	}
	return file.Truncate(want.Size)
}
