package transcript

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

// storedSession is a session file and the chunks that were committed of it.
type storedSession struct {
	path    string
	content []byte
	chunks  map[turn.ID][]byte
	last    turn.ID
	extent  Extent
	fetches int
}

func newStoredSession(folder string) *storedSession {
	return &storedSession{path: filepath.Join(folder, "session"), chunks: map[turn.ID][]byte{}}
}

func (s *storedSession) commit(content []byte, tornTail string) error {
	if err := os.WriteFile(s.path, append(bytes.Clone(content), tornTail...), 0o600); err != nil {
		return err
	}
	chunk, extent, err := Cut(s.path, 0, s.last, s.extent)
	s.content, s.extent = content, extent
	s.last = turn.NewConversationID("a", "c").Turn(fmt.Sprint(len(s.chunks)))
	s.chunks[s.last] = chunk
	return err
}

func (s *storedSession) restore(path string) error {
	s.fetches = 0
	return Restore(path, s.last, s.extent, func(id turn.ID) ([]byte, error) {
		s.fetches++
		return s.chunks[id], nil
	})
}

func TestRestoreGivesTheCommittedFileWhateverTheLocalCopyHolds(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	lines := rapid.StringMatching(`([a-z]{0,30}\n){1,4}`)
	rapid.Check(t, func(t *rapid.T) {
		session, local := newStoredSession(folder), filepath.Join(folder, "copy")
		for range rapid.IntRange(1, 6).Draw(t, "turns") {
			content := append(bytes.Clone(session.content), lines.Draw(t, "gained")...)
			if rapid.IntRange(0, 9).Draw(t, "rewritten") == 0 {
				content = []byte("#" + lines.Draw(t, "whole"))
			}
			if err := session.commit(content, rapid.SampledFrom([]string{"", "torn"}).Draw(t, "tail")); err != nil {
				t.Fatal(err)
			}
		}
		kept := rapid.IntRange(0, len(session.content)).Draw(t, "kept")
		stale := append(bytes.Clone(session.content[:kept]), rapid.String().Draw(t, "junk")...)
		if err := errors.Join(os.WriteFile(local, stale, 0o600), session.restore(local)); err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(local); !bytes.Equal(got, session.content) {
			t.Fatalf("restored %q, want %q", got, session.content)
		}
	})
}

func TestRestoreFetchesOnlyWhatTheCopyLacks(t *testing.T) {
	t.Parallel()
	session, local := newStoredSession(t.TempDir()), filepath.Join(t.TempDir(), "copy")
	for number := range 50 {
		err := session.commit(fmt.Appendf(session.content, "turn %d\n", number), "")
		if number < 48 {
			err = errors.Join(err, Extend(local, session.chunks[session.last]))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []int{2, 0} {
		if err := session.restore(local); err != nil || session.fetches != want {
			t.Errorf("fetched %d chunks, want %d: %v", session.fetches, want, err)
		}
	}
}

func FuzzRestoreRefusesABrokenChunk(f *testing.F) {
	session := newStoredSession(f.TempDir())
	if err := session.commit([]byte("the only line\n"), ""); err != nil {
		f.Fatal(err)
	}
	sound := session.chunks[session.last]
	f.Add(sound)
	f.Add(sound[:len(sound)-3])
	f.Add([]byte(`{"offset":-5}` + "\n\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, chunk []byte) {
		local := filepath.Join(t.TempDir(), "copy")
		err := Restore(local, session.last, session.extent, func(turn.ID) ([]byte, error) { return chunk, nil })
		if got, _ := os.ReadFile(local); !errors.Is(err, ErrBroken) && !bytes.Equal(got, session.content) {
			t.Fatalf("restored %q: %v", got, err)
		}
	})
}
