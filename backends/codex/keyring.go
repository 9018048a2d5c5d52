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
	err = s.call(ctx, "account/login/start", login, nil)
	if refusal, refused := errors.AsType[*jsonrpc.Error](err); refused {
		return backends.Reported(turn.ClassAuth,
			"codex refused the login from %s: %v", s.login.public.Source, refusal)
	}
	return err
}

// borrowLogin asks an app-server in the user's own home for the login, because Codex files a keyring entry under the
// home's path. That server opens no thread, so it loads none of the user's instructions, hooks or MCP servers, and it
// saves a refreshed token where it belongs.
func (s *session) borrowLogin(ctx context.Context, refresh bool) (credential, error) {
	args := []string{"app-server", "--disable", "plugins", "--disable", "apps"}
	spec := process.Spec{Path: s.plan.Path, Args: args, Env: s.plan.User.env, Dir: s.plan.Home.Empty}
	lender, err := startServer(ctx, s.plan.Launch.Host, spec)
	if err != nil {
		return credential{}, err
	}
	defer lender.Child().Stop()
	var status struct{ AuthMethod, AuthToken string }
	params := table{"includeToken": true, "refreshToken": refresh}
	err = lender.Call(ctx, "getAuthStatus", params, &status, jsonrpc.Ignore)
	switch {
	case err != nil:
		return credential{}, err
	case status.AuthToken == "":
		return credential{}, backends.Reported(turn.ClassAuth, "%s", notLoggedIn)
	case status.AuthMethod == "apikey":
		return credential{Type: "apiKey", APIKey: status.AuthToken}, nil
	}
	account := clihome.ReadClaims(status.AuthToken).OpenAI.Account
	return credential{Type: "chatgptAuthTokens", AccessToken: status.AuthToken, Account: account}, nil
}
