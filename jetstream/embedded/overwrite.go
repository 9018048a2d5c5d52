package embedded

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
)

// To erase a message, NATS first appends a deletion mark to the stream and then overwrites the message's record. If it
// is killed in between, the message counts as deleted, so no request can reach it, yet its text is still on disk.
// The stream takes no other write between the two steps, so such a mark is always the stream's last record.

// A block is a file of records. A record begins with its length, sequence, time and the length of its subject, and ends
// with a checksum. The top bits of the length and the sequence are flags.
const (
	seqOffset     = 4
	subjectOffset = 20
	headerBytes   = 22
	checksumBytes = 8

	hasHeadersFlag = 1 << 31
	erasedFlag     = 1 << 63
	markFlag       = 1 << 62
)

// finishOverwrites completes the overwrite that a crash may have interrupted in each stream that holds text.
// No server may be using the store.
func finishOverwrites(storeDir string) error {
	var failures error
	for _, suffix := range []string{"_turns", "_objects", "_preludes"} {
		// The pattern is well formed, and the folder's own name is no part of it.
		folders, _ := fs.Glob(os.DirFS(storeDir), "jetstream/*/streams/*"+suffix)
		for _, folder := range folders {
			failures = errors.Join(failures, finishOverwrite(filepath.Join(storeDir, folder)))
		}
	}
	return failures
}

func finishOverwrite(streamDir string) error {
	blocks, err := listBlocks(streamDir)
	if err != nil || len(blocks) == 0 {
		return err
	}
	newest := blocks[len(blocks)-1]
	_, records, err := newest.read()
	if err != nil || len(records) == 0 {
		return err
	}
	mark := records[len(records)-1]
	if !mark.has(markFlag) {
		return nil
	}
	// This also proves that the server still computes checksums as this file does.
	if !slices.Equal(mark.checksum(), newest.checksumOf(mark)) {
		return fmt.Errorf("the last record of %s has an unexpected checksum", newest.path())
	}
	after := sort.Search(len(blocks), func(index int) bool {
		first, found, readErr := firstMessage(blocks[index:])
		err = cmp.Or(err, readErr)
		return !found || first > mark.seq()
	})
	if err != nil || after == 0 {
		return err
	}
	return blocks[after-1].overwrite(mark.seq())
}

// firstMessage returns the sequence of the first record in the blocks that is not a deletion mark.
func firstMessage(blocks []block) (seq uint64, found bool, _ error) {
	for _, block := range blocks {
		_, records, err := block.read()
		if err != nil {
			return 0, false, err
		}
		for _, record := range records {
			if !record.has(markFlag) {
				return record.seq(), true, nil
			}
		}
	}
	return 0, false, nil
}

type block struct {
	streamDir string
	number    int
}

// listBlocks returns a stream's blocks, oldest first.
func listBlocks(streamDir string) (blocks []block, _ error) {
	files, err := os.ReadDir(filepath.Join(streamDir, "msgs"))
	for _, file := range files {
		if number, err := strconv.Atoi(strings.TrimSuffix(file.Name(), ".blk")); err == nil {
			blocks = append(blocks, block{streamDir: streamDir, number: number})
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return cmp.Compare(a.number, b.number) })
	return blocks, err
}

func (b block) path() string {
	return filepath.Join(b.streamDir, "msgs", strconv.Itoa(b.number)+".blk")
}

// read returns the block's bytes, and its records as slices of them. It stops at a record that is not whole.
func (b block) read() (data []byte, records []record, _ error) {
	data, err := os.ReadFile(b.path())
	for rest := data; len(rest) >= headerBytes; {
		length := int(binary.LittleEndian.Uint32(rest) &^ hasHeadersFlag)
		if length < headerBytes+checksumBytes || length > len(rest) {
			break
		}
		records = append(records, rest[:length])
		rest = rest[length:]
	}
	return data, records, err
}

// overwrite turns a message's record into an erased one, unless it is erased already or not in the block.
func (b block) overwrite(seq uint64) error {
	data, records, err := b.read()
	index := slices.IndexFunc(records, func(r record) bool { return r.seq() == seq && !r.has(markFlag|erasedFlag) })
	if err != nil || index < 0 {
		return err
	}
	erased := records[index]
	clear(erased)
	binary.LittleEndian.PutUint32(erased, uint32(len(erased)))
	binary.LittleEndian.PutUint64(erased[seqOffset:], seq|erasedFlag)
	copy(erased.checksum(), b.checksumOf(erased))

	// This is the name of the server's own copy, so one that the crash left behind goes too.
	temporary := b.path() + ".tmp"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, b.path())
}

// checksumOf computes the checksum of a record that has no headers.
func (b block) checksumOf(r record) []byte {
	key := sha256.Sum256(fmt.Appendf(nil, "%s-%d", filepath.Base(b.streamDir), b.number))
	hash, _ := highwayhash.New64(key[:]) // It fails only for a key of another length.
	hash.Write(r[seqOffset:subjectOffset])
	hash.Write(r[headerBytes : len(r)-checksumBytes])
	return hash.Sum(nil)
}

type record []byte

func (r record) has(flags uint64) bool { return binary.LittleEndian.Uint64(r[seqOffset:])&flags != 0 }

func (r record) seq() uint64 {
	return binary.LittleEndian.Uint64(r[seqOffset:]) &^ (erasedFlag | markFlag)
}

func (r record) checksum() []byte { return r[len(r)-checksumBytes:] }
