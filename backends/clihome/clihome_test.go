package clihome_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/turn"
)

func TestTokenSavedByRenamingReachesTheUserUnlessTheyMovedOn(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(users string) error
		want      string
	}{
		"untouched":        {func(string) error { return nil }, "refreshed"},
		"logged in as new": {func(users string) error { return os.WriteFile(users, []byte("other"), 0o600) }, "other"},
		"logged out":       {os.Remove, ""},
	} {
		users := filepath.Join(t.TempDir(), "login")
		driverrig.Write(t, users, "old")
		home, err := clihome.New(t.TempDir())
		driverrig.Must(t, err)
		driverrig.Must(t, home.Link("login", users))
		private := filepath.Join(home.Dir, "login")

		driverrig.Write(t, private+".tmp", "refreshed")
		driverrig.Must(t, os.Rename(private+".tmp", private))
		driverrig.Must(t, c.meanwhile(users))
		home.ReturnLogins()

		if _, err := os.Readlink(private); err != nil || driverrig.Read(users) != c.want {
			t.Errorf("%s: the user's file holds %q, and the link: %v", name, driverrig.Read(users), err)
		}
	}
}

const id = "01a2d531-cdb5-70b3-9434-662099107a93"

func pattern(id string) string { return `s-` + id + `\.jsonl` }

func TestRestoreTakesOnlyTheSessionsOwnName(t *testing.T) {
	file, name := filepath.Join(t.TempDir(), "copy"), "s-"+id+".jsonl"
	driverrig.Write(t, file, "one\n")
	for _, resume := range []backends.Resume{
		{ID: ".*", Name: name, File: file}, {ID: id + "\n", Name: name, File: file},
		{ID: id, Name: "../" + name, File: file},
		{ID: id, Name: name + "/../auth.json", File: file}, {ID: id, Name: name, File: file + "-gone"},
	} {
		_, err := clihome.Restore(resume, t.TempDir(), pattern)
		if !(driverrig.Run{Err: err}).Failure(t, turn.ClassUnknown, "").SessionLost {
			t.Errorf("%+v is not reported as lost", resume)
		}
	}

	journal, err := clihome.Restore(backends.Resume{ID: id, Name: name, File: file}, t.TempDir(), pattern)
	driverrig.Must(t, err)
	driverrig.Write(t, journal.Path, "one\ntwo\nthr")
	if gained, err := journal.Gained(); string(gained) != "two\n" || err != nil || driverrig.Read(file) != "one\n" {
		t.Errorf("gained %q, %v; the committed copy holds %q", gained, err, driverrig.Read(file))
	}
}

func TestDotEnvReadsTheUsualForms(t *testing.T) {
	got := clihome.DotEnv([]byte("# note\r\nA=1 # why\r\nexport B = \"x # y\"\r\nC='z'\nSET=file\nnot a pair\n"),
		[]string{"SET=env"})
	if want := []string{"A=1", "B=x # y", "C=z"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzDotEnv(f *testing.F) {
	f.Add("A=1\nexport B='2'")
	f.Fuzz(func(t *testing.T, text string) {
		for _, pair := range clihome.DotEnv([]byte(text), nil) {
			if strings.IndexByte(pair, '=') < 1 || strings.ContainsAny(pair, "\x00\n") {
				t.Errorf("%q can't go into an environment", pair)
			}
		}
	})
}
