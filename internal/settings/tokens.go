package settings

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/turnpike/turnpike/internal/datadir"
)

// The files in the data folder that hold the generated tokens.
const (
	natsTokenFile = "nats-token"
	httpTokenFile = "http-token"
)

var tokenPattern = regexp.MustCompile(`^[!-~]+$`)

// CheckToken refuses a token that could not be sent in an HTTP header. Its error is worded to follow the token's name.
func CheckToken(token string) error {
	if !tokenPattern.MatchString(token) {
		return errors.New("must be printable ASCII without spaces, since it travels in a header; " +
			"check for a stray space or line end")
	}
	return nil
}

// EmbeddedToken returns the embedded NATS server's token: the setting, or else the one in the data folder's
// nats-token, which is generated on first use.
func (s Settings) EmbeddedToken() (string, error) { return s.token(s.NATSToken, natsTokenFile) }

// OperatorToken returns the operator's HTTP token: the setting, or else the one in the data folder's
// http-token, which is generated on first use. A process that joins by invitation has none.
func (s Settings) OperatorToken() (string, error) {
	if s.Join != nil {
		return "", errors.New("TURNPIKE_JOIN gives only a worker's rights; run `worker`, or unset it")
	}
	return s.token(s.HTTPToken, httpTokenFile)
}

// OperatorTokenSource tells the user where to look for the operator's token: it returns a variable's name or a path.
func (s Settings) OperatorTokenSource() string {
	if s.HTTPToken != "" {
		return "TURNPIKE_HTTP_TOKEN"
	}
	return filepath.Join(s.DataDir, httpTokenFile)
}

func (s Settings) token(setting, name string) (string, error) {
	if setting != "" {
		return setting, nil
	}
	path := filepath.Join(s.DataDir, name)
	content, err := datadir.ReadOrCreate(path, generateToken)
	if err != nil {
		return "", fmt.Errorf("keep a token in the data folder: %w; "+
			"set TURNPIKE_DATA_DIR to a folder that this user can write", err)
	}
	token := strings.TrimSpace(string(content))
	if CheckToken(token) != nil {
		return "", fmt.Errorf("%s holds no usable token; delete it to have a new one generated", path)
	}
	return token, nil
}

func generateToken() ([]byte, error) { return []byte(rand.Text() + "\n"), nil }
