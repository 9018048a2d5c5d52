package config_test

import (
	"testing"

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
