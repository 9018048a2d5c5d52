package invite_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/invite"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

var sample = invite.Join{
	Address: "[fd00::5]:4222", Namespace: "team", Pin: invite.Pin{1, ' ', 3}, ID: "abcd2345", Secret: "HUNTER2",
}

func TestAJoinLineSurvivesCopyingAndSaving(t *testing.T) {
	t.Parallel()
	value := sample.Encode()
	if !regexp.MustCompile(`^[\w-]+$`).MatchString(value) || strings.Contains(fmt.Sprint(sample, &sample), "HUNTER2") {
		t.Errorf("%s needs quotes, or %v shows the secret", value, sample)
	}
	for _, form := range []string{
		"%s", `"%s"`, "'%s'", "“%s”", " %s\r\n", "\ufeff%s\u00a0", "TURNPIKE_JOIN=%s",
		"export TURNPIKE_JOIN='TURNPIKE_JOIN=%s'",
	} {
		for _, text := range []string{value, value[:40] + "\n  " + value[40:]} {
			join, err := invite.Parse(fmt.Sprintf(form, text))
			check.Must(t, err)
			check.Equal(t, join, sample)
		}
	}
}

func TestADamagedJoinLineIsRefusedWithoutBeingQuoted(t *testing.T) {
	t.Parallel()
	value := sample.Encode()
	for i := len("tp1_"); i < len(value)-1; i++ {
		for _, damaged := range []string{value[:i], value[:i] + value[i+1:], value[:i] + "A" + value[i:]} {
			_, err := invite.Parse(damaged)
			check.Mentions(t, err, "TURNPIKE_JOIN is cut short or damaged; copy")
		}
	}
	_, err := invite.Parse(value[1:])
	check.Mentions(t, err, "TURNPIKE_JOIN is not an invitation, which starts with tp1_; copy")
}

func FuzzParse(f *testing.F) {
	f.Add(sample.Encode())
	f.Fuzz(func(t *testing.T, value string) {
		if join, err := invite.Parse(value); err == nil {
			check.Equal(t, check.Value(invite.Parse(join.Encode())), join)
		}
	})
}

func TestOnlyAnAddressThatCanBeDialledPasses(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]bool{
		"10.0.0.5:4222": true, "hub.example:1": true, "[::1]:4222": true,
		"hub": false, ":4222": false, "0.0.0.0:4222": false, "[::]:4222": false, "hub:0": false, "hub:99999": false,
		"nats://hub:4222": false, "a,b:4222": false, "me@hub:4222": false, "a b:4222": false,
	} {
		if err := invite.CheckAddress(address); (err == nil) != want {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestABookKeepsNoSecretAndOutlivesADamagedFile(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	book := invite.Book{Folder: datadir.Folder(folder), Namespace: "team"}
	kept, join, err := book.Add("kept", "hub:4222")
	check.Must(t, err)
	_, second, err := book.Add("", "hub:4222")
	check.Must(t, err)
	check.Equal(t, second.Pin, join.Pin)
	stored := check.Value(os.ReadFile(filepath.Join(folder, "invitations", join.ID)))
	if strings.Contains(string(stored), join.Secret) {
		t.Error("the secret is stored")
	}
	moved := invite.Book{Folder: book.Folder, Namespace: "other"}
	check.Equal(t, []bool{
		book.Admits(join.ID, join.Secret), book.Admits(join.ID, second.Secret), book.Admits(join.ID, ""),
		book.Admits("../invitations/"+join.ID, join.Secret), moved.Admits(join.ID, join.Secret),
	}, []bool{true, false, false, false, false})

	check.Write(t, folder, "invitations/"+second.ID, "{")
	listed, err := book.List()
	check.Mentions(t, err, second.ID, "revoke it")
	check.Equal(t, listed, []invite.Invitation{kept})
	check.Must(t, book.Revoke(second.ID))
	for _, id := range []string{second.ID, "", "../nats-certificate.pem"} {
		if err := book.Revoke(id); !errors.Is(err, invite.ErrUnknown) {
			t.Errorf("revoking %q: %v", id, err)
		}
	}
}
