package pool

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

func (r *poolRun) redact(message string) string {
	host, provider, setup := r.pool.options.Host, r.job.Provider, r.job.Setup
	secrets := []string{r.token}
	_ = shield(provider, func() { secrets = append(secrets, string(provider.Driver.Login(host).Secret)) }) // The others are hidden all the same.
	for _, pair := range provider.Config.Environ(host.Env, setup.Env...) {
		if name, value, _ := strings.Cut(pair, "="); backends.NamesSecret(name) || slices.Contains(setup.Env, pair) {
			secrets = append(secrets, value)
		}
	}
	for _, server := range setup.MCP {
		secrets = slices.AppendSeq(slices.AppendSeq(append(secrets, server.URL), maps.Values(server.Headers)), maps.Values(server.Env))
		// A CLI may print the address in a form of its own.
		if address, err := url.Parse(server.URL); err == nil {
			password, _ := address.User.Password()
			secrets = append(secrets, password, address.RawQuery)
		}
	}
	return backends.Redact(message, secrets...)
}
