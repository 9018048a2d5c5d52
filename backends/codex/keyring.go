package codex

import (
	"context"
	"errors"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/backends/clihome"
	"github.com/turnpike/turnpike/backends/jsonrpc"
	"github.com/turnpike/turnpike/backends/process"
	"github.com/turnpike/turnpike/turn"
)

// credential is a login as account/login/start takes it. Codex holds it in memory only.
type credential struct {
	Type        string `json:"type,omitempty"`
	APIKey      string `json:"apiKey,omitempty"`
	AccessToken string `json:"accessToken,omitempty"`
	Account     string `json:"chatgptAccountId,omitempty"`
}

// logIn hands the process a login that it can't find in its private home.
func (s *session) logIn(ctx context.Context) (err error) {
	if !s.login.handedOver() {
		return nil
	}
	login := credential{Type: "apiKey", APIKey: s.login.apiKey}
	if s.login.inKeyring {
		if login, err = s.borrowLogin(ctx, false); err != nil {
			return err
		}
	}
	err = s.conn.Call(ctx, "account/login/start", login, nil, s.between(ctx))
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return backends.Reported(turn.ClassAuth, "codex refused the login from %s: %v", s.login.Source, refusal)
	}
	return err
}

// borrowLogin asks an app-server in the user's own home for the login, because Codex files a keyring entry under the
// home's path. That server opens no thread, so it loads none of the user's instructions, hooks or MCP servers, and it
// saves a refreshed token where it belongs.
func (s *session) borrowLogin(ctx context.Context, refresh bool) (credential, error) {
	lender, err := startServer(ctx, s.launch.Host, process.Spec{
		Path: s.path, Args: []string{"app-server", "--disable", "plugins", "--disable", "apps"}, Env: s.user.env, Dir: s.home.Empty,
	})
	if err != nil {
		return credential{}, err
	}
	defer lender.Child().Stop()
	var status struct{ AuthMethod, AuthToken string }
	switch err := lender.Call(ctx, "getAuthStatus", table{"includeToken": true, "refreshToken": refresh}, &status, jsonrpc.Ignore); {
	case err != nil:
		return credential{}, err
	case status.AuthToken == "":
		return credential{}, backends.Reported(turn.ClassAuth, "%s", notLoggedIn)
	case status.AuthMethod == "apikey":
		return credential{Type: "apiKey", APIKey: status.AuthToken}, nil
	}
	return credential{Type: "chatgptAuthTokens", AccessToken: status.AuthToken, Account: clihome.ReadClaims(status.AuthToken).OpenAI.Account}, nil
}
