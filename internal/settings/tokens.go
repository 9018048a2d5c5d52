package settings

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const TokenRule = "must be printable ASCII without spaces, since it travels in a header; check for a stray space or line end"

var TokenPattern = regexp.MustCompile(`^[!-~]+$`)

// EmbeddedToken returns the embedded NATS server's token: the setting, or else the one in the data folder's
// nats-token, which is generated on first use.
func (s Settings) EmbeddedToken() (string, error) { return s.token(s.NATSToken, "nats-token") }

// OperatorToken returns the operator's HTTP token: the setting, or else the one in the data folder's
// http-token, which is generated on first use.
func (s Settings) OperatorToken() (string, error) { return s.token(s.HTTPToken, "http-token") }

func (s Settings) token(setting, name string) (string, error) {
	if setting != "" {
		return setting, nil
	}
	path := filepath.Join(s.DataDir, name)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = publishToken(path); err == nil {
			content, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return "", fmt.Errorf("keep a token in the data folder: %w; set TURNPIKE_DATA_DIR to a folder that this user can write", err)
	}
	token := strings.TrimSpace(string(content))
	if !TokenPattern.MatchString(token) {
		return "", fmt.Errorf("%s holds no usable token; delete it to have a new one generated", path)
	}
	return token, nil
}

// publishToken links a finished file into place, so that of several processes one wins and none reads half a token.
func publishToken(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".token-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(rand.Text() + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
