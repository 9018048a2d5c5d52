package httpapi

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/turnpike/turnpike/internal/config"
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

// grant is what one token allows.
type grant struct {
	account string
	// valid ends when the token is revoked. It is nil for a route that needs no token.
	valid  context.Context
	revoke context.CancelFunc
}

// grants finds a grant by its token's hash, so that the time a lookup takes says nothing about any token.
type grants map[[sha256.Size]byte]grant

// tokens holds the grants of the config in force.
type tokens struct{ current *atomic.Pointer[grants] }

func newTokens(operatorToken string, service *dispatcher.Service) tokens {
	t := tokens{current: &atomic.Pointer[grants]{}}
	t.current.Store(&grants{})
	// The subscription lasts as long as the dispatcher's config does.
	service.SubscribeToConfig(func(cfg *config.Config) {
		t.replace(append([]config.Token{{Token: operatorToken, Account: turn.Operator}}, cfg.Tokens...))
	})
	return t
}

// replace puts a list of tokens in force, and revokes those that it lacks or gives to another account.
func (t tokens) replace(list []config.Token) {
	accounts := map[[sha256.Size]byte]string{}
	for _, token := range list {
		accounts[sha256.Sum256([]byte(token.Token))] = token.Account
	}
	before, next := *t.current.Load(), grants{}
	for hash, account := range accounts {
		granted := before[hash]
		if granted.account != account {
			granted = grant{account: account}
			granted.valid, granted.revoke = context.WithCancel(context.Background())
		}
		next[hash] = granted
	}
	t.current.Store(&next)
	for hash, old := range before {
		if accounts[hash] != old.account {
			old.revoke()
		}
	}
}

// authorize returns the caller's grant, or refuses a caller that lacks the needed access.
func (t tokens) authorize(request *http.Request, needed access) (grant, error) {
	if needed == anyone {
		return grant{}, nil
	}
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
		token = request.Header.Get("X-Api-Key")
	}
	if token == "" {
		return grant{}, turn.Refuse(turn.CodeUnauthorized,
			`send the header "Authorization: Bearer TOKEN" or "X-Api-Key: TOKEN", `+
				`with the operator's token or one from auth.tokens in the config`)
	}
	granted, known := (*t.current.Load())[sha256.Sum256([]byte(token))]
	switch {
	case !known:
		return grant{}, turn.Refuse(turn.CodeUnauthorized,
			"this dispatcher does not know the token; use the operator's, or one from auth.tokens in its config")
	case needed == operator && granted.account != turn.Operator:
		return grant{}, turn.Refuse(turn.CodeForbidden,
			"this path needs the operator's token, and yours is for the account %q", granted.account)
	default:
		return granted, nil
	}
}
