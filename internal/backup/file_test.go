package backup

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/jetstream"
)

func smallFile(t testing.TB) []byte {
	var content bytes.Buffer
	encoder, err := newEncoder(&content)
	check.Must(t, err)
	check.Must(t, encoder.add(jetstream.Record{Area: "turn", Tail: "a.b.c", Seq: 7, Data: []byte("text")}))
	check.Must(t, encoder.finish(jetstream.Snapshot{LogEnd: 7}))
	return content.Bytes()
}

func TestEveryChangeAndEveryCutOfAFileIsNoticed(t *testing.T) {
	whole := smallFile(t)
	isIntact := func(content []byte) bool {
		_, err := checkContent(bytes.NewReader(content), int64(len(content)))
		return err == nil
	}
	if !isIntact(whole) || isIntact(append(slices.Clone(whole), '\n')) {
		t.Fatal("the whole file was refused, or a longer one accepted")
	}
	for index := range whole {
		changed := slices.Clone(whole)
		changed[index] ^= 1
		if isIntact(changed) || isIntact(whole[:index]) {
			t.Errorf("a change or a cut at byte %d went unnoticed", index)
		}
	}
}

// FuzzFile gives any content a right checksum, so that it reaches the parser.
func FuzzFile(f *testing.F) {
	whole := smallFile(f)
	f.Add(whole[:len(whole)-sha256.Size])
	f.Fuzz(func(t *testing.T, content []byte) {
		sum := sha256.Sum256(content)
		content = slices.Concat(content, sum[:])
		file, err := checkContent(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			return
		}
		for _, err := range file.eachRecord(func(uint64, uint64) {}) {
			check.Must(t, err)
		}
	})
}
