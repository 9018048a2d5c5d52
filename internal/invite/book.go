package invite

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/lazyregexp"
)

// ErrUnknown means that there is no invitation with an id.
var ErrUnknown = errors.New("no such invitation")

const idLength = 8

var idPattern = lazyregexp.New(fmt.Sprintf(`^[a-z2-7]{%d}$`, idLength))

// Invitation is what an operator sees of an invitation. Any number of workers may use it until it is revoked.
type Invitation struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	Address   string    `json:"address"`
	Namespace string    `json:"namespace"`
	CreatedAt time.Time `json:"createdAt"`
}

// record is an invitation's file. The secret is long and random, so a fast hash is enough.
type record struct {
	Invitation Invitation `json:"invitation"`
	SecretHash []byte     `json:"secretHash"`
}

// Book holds the invitations of a data folder, one file each, and the server's certificate. It keeps nothing in memory,
// so a running server sees at once what a command has changed.
type Book struct {
	Folder datadir.Folder
	// Namespace is the one that is served. An invitation to another does not admit a worker.
	Namespace string
}

func (b Book) recordFolder() string { return filepath.Join(string(b.Folder), "invitations") }

func (b Book) recordPath(id string) string { return filepath.Join(b.recordFolder(), id) }

// Add makes an invitation for workers that reach the server at address. Only the Join has its secret.
func (b Book) Add(name, address string) (Invitation, Join, error) {
	certificate, err := b.Certificate()
	if err != nil {
		return Invitation{}, Join{}, err
	}
	join := Join{
		Address: address, Namespace: b.Namespace, Pin: sha256.Sum256(certificate.Certificate[0]),
		ID: strings.ToLower(rand.Text()[:idLength]), Secret: rand.Text(),
	}
	invitation := Invitation{
		ID: join.ID, Name: name, Address: address, Namespace: b.Namespace, CreatedAt: time.Now().UTC(),
	}
	content, err := json.Marshal(record{Invitation: invitation, SecretHash: hashSecret(join.Secret)})
	if err == nil {
		err = datadir.CreateFile(b.recordPath(join.ID), content)
	}
	if err != nil {
		return Invitation{}, Join{}, datadir.UsageError(err)
	}
	return invitation, join, nil
}

func hashSecret(secret string) []byte {
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

// List returns the invitations, oldest first. If some cannot be read, it returns the others along with the error.
func (b Book) List() ([]Invitation, error) {
	files, err := os.ReadDir(b.recordFolder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, datadir.UsageError(err)
	}
	var invitations []Invitation
	var problems []error
	for _, file := range files {
		found, err := b.read(file.Name())
		if err == nil {
			invitations = append(invitations, found.Invitation)
		} else if !errors.Is(err, ErrUnknown) {
			problems = append(problems, err)
		}
	}
	slices.SortFunc(invitations, func(a, b Invitation) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return invitations, errors.Join(problems...)
}

func (b Book) read(id string) (found record, err error) {
	// The id comes from the network, and must not name any other file.
	if !idPattern().MatchString(id) {
		return found, ErrUnknown
	}
	content, err := os.ReadFile(b.recordPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return found, ErrUnknown
	}
	if err := cmp.Or(err, json.Unmarshal(content, &found)); err != nil {
		return found, fmt.Errorf("read the invitation %s: %w; revoke it and make a new one", id, err)
	}
	return found, nil
}

// Revoke removes an invitation, or returns ErrUnknown.
func (b Book) Revoke(id string) error {
	if b.IsRevoked(id) {
		return ErrUnknown
	}
	if err := datadir.RemoveFile(b.recordPath(id)); err != nil {
		return datadir.UsageError(err)
	}
	return nil
}

// IsRevoked reports whether an invitation is gone. One that merely cannot be read just now is not.
func (b Book) IsRevoked(id string) bool {
	_, err := b.read(id)
	return errors.Is(err, ErrUnknown)
}

// Admits reports whether id and secret are those of an invitation.
func (b Book) Admits(id, secret string) bool {
	found, err := b.read(id)
	return err == nil && found.Invitation.Namespace == b.Namespace &&
		subtle.ConstantTimeCompare(found.SecretHash, hashSecret(secret)) == 1
}
