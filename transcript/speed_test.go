package transcript

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// BenchmarkMoveAndReadASession stores a session in one chunk, restores it elsewhere and makes a prelude of it.
func BenchmarkMoveAndReadASession(b *testing.B) {
	for _, megabytes := range []int{5, 50} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			var content []byte
			for number := 0; len(content) < megabytes*1e6; number++ {
				role := []string{"user", "assistant"}[number%2]
				content = fmt.Appendf(content, `{"type":%q,"uuid":"%d","message":{"role":%[1]q,"content":%[3]q}}`+"\n",
					role, number, strings.Repeat(fmt.Sprint(number, " words "), 200))
			}
			b.SetBytes(int64(len(content)))
			b.ReportAllocs()
			for b.Loop() {
				session := newStoredSession(b.TempDir())
				if err := session.commit(content, ""); err != nil {
					b.Fatal(err)
				}
				if err := session.restore(filepath.Join(b.TempDir(), "copy")); err != nil {
					b.Fatal(err)
				}
				if past, err := ReadClaude(bytes.NewReader(content), 48_000); err != nil || past.Empty() {
					b.Fatal("no prelude: ", err)
				}
			}
		})
	}
}
