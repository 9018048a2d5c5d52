package config_test

import (
	"testing"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestAWorkerNeedsNoTokenOfAFrontend(t *testing.T) {
	t.Parallel()
	const accounts = `{accounts: {web: {agents: ["main"]}}, `
	const first = `auth: {tokens: [{token: "one", account: "a"}, {account: "web", token: `
	digest := policy.Digest(load(t, accounts+first+`"two"}]}}`))
	check.Equal(t, policy.Digest(load(t, accounts+"}")), digest)
	for _, rest := range []string{
		`"${UNSET_WEB}"}]}}`, `"web-${UNSET_WEB}"}]}}`, `{source: "env", id: "UNSET_WEB"}}]}}`,
		`"${WEB_ALIAS}"}]}, env: {WEB_ALIAS: "${UNSET_WEB}"}}`,
	} {
		c := load(t, accounts+first+rest)
		check.Equal(t, policy.Digest(c), digest)
		check.Equal(t, c.Tokens, nil)
		check.Mentions(t, c.TokensErr, "config.json5:1", "UNSET_WEB is unset")
	}

	const elsewhere = `{agents: {defaults: {workspace: "${UNSET_FOLDER}"}}, `
	_, err := loadFile(check.Write(t, t.TempDir(), "config.json5", elsewhere+first+`"${UNSET_WEB}"}]}}`))
	check.Mentions(t, err, "UNSET_FOLDER")
}

func TestAnAccountsWeightAndLimits(t *testing.T) {
	t.Parallel()
	plain := policy.Digest(load(t, `{accounts: {web: {}}}`))
	for _, key := range []string{"weight", "maxRunning", "maxWaiting", "tokensPerDay"} {
		if policy.Digest(load(t, `{accounts: {web: {`+key+`: 2}}}`)) == plain {
			t.Errorf("%s is not in the digest", key)
		}
		for _, bad := range []string{"-1", "0", "1.5", `"3"`, "1e18", "Infinity", "NaN", "true", "[]"} {
			_, err := loadFile(check.Write(t, t.TempDir(), "config.json5", `{accounts: {web: {`+key+`: `+bad+`}}}`))
			check.Mentions(t, err, "config.json5:1", "accounts.web."+key, "must be a")
		}
	}
	c := load(t, `{accounts: {default: {weight: 2, maxRunning: 3, maxWaiting: 4, tokensPerDay: 5e9}}}`)
	check.Equal(t, c.Accounts["default"], config.Account{Weight: 2, MaxRunning: 3, MaxWaiting: 4, TokensPerDay: 5e9})
}
