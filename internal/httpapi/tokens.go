package httpapi

import (
	"crypto/sha256"
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/turn"
)

// access is who may use a route.
type access int

const (
	operator access = iota
	anyAccount
	anyone
)

// tokens finds an account by its token's hash, so that the time a lookup takes says nothing about any token.
type tokens map[[sha256.Size]byte]string

func newTokens(operatorToken string, service *dispatcher.Service) tokens {
	known := tokens{sha256.Sum256([]byte(operatorToken)): turn.Operator}
	for _, other := range service.Config().Tokens {
		known[sha256.Sum256([]byte(other.Token))] = other.Account
	}
	return known
}

// authorize returns the caller's account, or refuses a caller that lacks the needed access.
func (t tokens) authorize(request *http.Request, needed access) (string, error) {
	if needed == anyone {
		return "", nil
	}
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return "", turn.Refuse(turn.CodeUnauthorized,
			`send the header "Authorization: Bearer TOKEN", `+
				`with the operator's token or one from auth.tokens in the config`)
	}
	account, known := t[sha256.Sum256([]byte(token))]
	switch {
	case !known:
		return "", turn.Refuse(turn.CodeUnauthorized,
			"this dispatcher does not know the token; use the operator's, or one from auth.tokens in its config")
	case needed == operator && account != turn.Operator:
		return "", turn.Refuse(turn.CodeForbidden,
			"this path needs the operator's token, and yours is for the account %q", account)
	default:
		return account, nil
	}
}
