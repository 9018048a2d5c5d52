package dirlock

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestAFolderIsHeldByEveryPathToItAndAroundIt(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	check.Write(t, root, "outer/held/inner/file", "")
	check.Write(t, root, "outer/beside/file", "")
	check.Must(t, os.Symlink("outer/held", filepath.Join(root, "link")))
	held, err := Try(filepath.Join(root, "outer/held"))
	check.Must(t, err)
	paths := map[string]error{
		"outer/held": ErrHeld, "link": ErrHeld, "link/inner": ErrHeld, "outer": ErrHeld, "outer/beside": nil,
	}
	for path, want := range paths {
		lock, err := Try(filepath.Join(root, path))
		if lock.Release(); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
	held.Release()
	for path := range paths {
		lock, err := Try(filepath.Join(root, path))
		check.Must(t, err)
		lock.Release()
	}
}
