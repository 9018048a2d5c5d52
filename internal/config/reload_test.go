package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

// reloadTime is how soon the manual says that a change is taken up.
const reloadTime = 3 * time.Second

func weighing(weight int) string { return fmt.Sprintf("{accounts: {team: {weight: %d}}}", weight) }

// watched is a config whose file, main, includes the file current/part. current is a link to a folder.
type watched struct {
	t      *testing.T
	folder string
	source *config.Source
	log    check.Output
}

func newWatched(t *testing.T) *watched {
	w := &watched{t: t, folder: t.TempDir()}
	w.write("first/part", weighing(1))
	check.Must(t, os.Symlink("first", w.path("current")))
	w.write("main", `{$include: "current/part"}`)
	w.watch(w.path("main"))
	return w
}

func (w *watched) watch(path string) {
	reloader, err := config.Open(path, nil, func(cfg *config.Config) error { return cfg.TokensErr })
	check.Must(w.t, err)
	w.source = reloader.Source
	w.t.Cleanup(reloader.Watch(nil, zerolog.New(&w.log)))
}

func (w *watched) path(name string) string { return filepath.Join(w.folder, name) }

func (w *watched) write(name, text string) { check.Write(w.t, w.folder, name, text) }

func (w *watched) rename(from, to string) { check.Must(w.t, os.Rename(w.path(from), w.path(to))) }

func (w *watched) wantSoon(weight int, problem string) {
	w.t.Helper()
	time.Sleep(reloadTime)
	check.Equal(w.t, w.source.Current().Accounts["team"].Weight, weight)
	got := w.source.Problem()
	if !strings.Contains(got, problem) || problem == "" && got != "" {
		w.t.Fatalf("the problem is %q, want %q", got, problem)
	}
}

func TestEveryWayOfSavingIsTakenUp(t *testing.T) {
	for name, save := range map[string]func(w *watched){
		"in place": func(w *watched) { w.write("main", weighing(2)) },
		"by a rename": func(w *watched) {
			w.write("main.new", weighing(2))
			w.rename("main.new", "main")
		},
		"by swapping a link": func(w *watched) {
			w.write("second/part", weighing(2))
			check.Must(w.t, os.Symlink("second", w.path("next")))
			w.rename("next", "current")
		},
		"with the same size and time": func(w *watched) {
			before := check.Value(os.Stat(w.path("first/part"))).ModTime()
			w.write("first/part", weighing(2))
			check.Must(w.t, os.Chtimes(w.path("first/part"), before, before))
		},
		"with an include that comes later": func(w *watched) {
			w.write("main", `{$include: "late"}`)
			w.wantSoon(1, "no such file")
			w.write("late", weighing(2))
		},
		"through stages that parse": func(w *watched) {
			for stage := range 5 {
				w.write("main", weighing(10+stage))
				time.Sleep(time.Second)
				check.Equal(w.t, w.source.Current().Accounts["team"].Weight, 1)
			}
			w.write("main", weighing(2))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWatched(t)
				save(w)
				w.wantSoon(2, "")
			})
		})
	}
}

func TestABadFileChangesNothingUntilItIsMended(t *testing.T) {
	for problem, spoil := range map[string]func(w *watched){
		"main:1":        func(w *watched) { w.write("main", "{accounts: {") },
		"main is empty": func(w *watched) { w.write("main", "") },
		"part is empty": func(w *watched) { w.write("first/part", "// The accounts\n") },
		"main: no such": func(w *watched) { w.rename("main", "gone") },
		"part: no such": func(w *watched) { w.rename("first/part", "gone") },
		"NEVER_SET": func(w *watched) {
			w.write("main", `{auth: {tokens: [{token: "${NEVER_SET}", account: "team"}]}}`)
		},
		"not a regular file": func(w *watched) {
			check.Must(w.t, syscall.Mkfifo(w.path("pipe"), 0o600))
			w.rename("pipe", "main")
		},
	} {
		t.Run(problem, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWatched(t)
				spoil(w)
				w.wantSoon(1, problem)
				w.wantSoon(1, problem)
				check.Equal(t, strings.Count(w.log.String(), "cannot be used"), 1)
				w.write("mended", weighing(2))
				w.rename("mended", "main")
				w.wantSoon(2, "")
			})
		})
	}
}

func TestADefaultFileMayAppearAfterTheStart(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	synctest.Test(t, func(t *testing.T) {
		folder, name := filepath.Split(settings.DefaultConfig())
		w := &watched{t: t, folder: folder}
		w.watch("")
		w.wantSoon(0, "")
		w.write(name, "{")
		w.wantSoon(0, name)
		w.rename(name, "gone")
		w.wantSoon(0, "")
		w.write(name, weighing(2))
		w.wantSoon(2, "")
		w.rename(name, "gone")
		w.wantSoon(2, "no such file")
	})
}
