package realpath

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestAPathLeadsWhereAWriteToItWould(t *testing.T) {
	t.Parallel()
	root := Of(t.TempDir())
	work := filepath.Dir(check.Write(t, root, "work/file", ""))
	check.Write(t, root, "data/deep/file", "")
	for link, target := range map[string]string{
		"deep": "../data/deep", "nowhere": root + "/data/new", "chain": "nowhere", "circle": "circle/circle",
	} {
		check.Must(t, os.Symlink(target, filepath.Join(work, link)))
	}
	for path, want := range map[string]string{
		"file": work + "/file", "new/file": work + "/new/file", "deep/new": root + "/data/deep/new",
		"deep/../new": root + "/data/new", "nowhere": root + "/data/new", "chain/file": root + "/data/new/file",
		"new/../nowhere": root + "/data/new", "circle": "",
	} {
		if got := From(work, path); got != want {
			t.Errorf("%s leads to %q, want %q", path, got, want)
		}
	}
	check.Equal(t, []bool{Contains("/", "/a"), Contains("/a", "/a"), Contains("/a", "/ab"), Contains("", "/a")},
		[]bool{true, true, false, false})
}
