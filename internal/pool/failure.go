package pool

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/backends"
)

// explain completes a run's failure with what only the pool knows.
func (r *Run) explain(err error) error {
	if r.callerCtx.Err() != nil {
		return context.Cause(r.callerCtx)
	}
	failure, classified := errors.AsType[*backends.Error](err)
	if !classified {
		return err
	}
	// A caller chooses these texts, and through them what the model says. If an error message quotes them, the quote
	// must not decide the failure's class.
	chosen := slices.Concat(r.job.inputTexts(), r.job.Setup.Stop, []string{r.job.Setup.Model, r.stream.Text()})
	if r.stream.Resumed() {
		failure = failure.InResumedSession()
	}
	// This is a copy, because the failure may be a context's cause, which other runs share.
	explained := *failure.WithoutQuotes(chosen...)
	explained.Message = r.redact(explained.Message)
	explained.AllToolsReported = r.AllToolsReported()
	return &explained
}

// redact hides every secret that the run's process was given, and those of the job.
func (r *Run) redact(message string) string {
	host, provider, setup := r.pool.options.Host, r.job.Provider, r.job.Setup
	secrets := []string{r.token}
	if r.job.Secrets != nil {
		secrets = append(secrets, r.job.Secrets()...)
	}
	// If the driver panics, the other secrets are hidden all the same.
	_ = catchPanic(provider, func() { secrets = append(secrets, string(provider.Driver.Login(host).Secret)) })
	for _, pair := range provider.Config.Environ(host.Env, setup.Env...) {
		name, value, _ := strings.Cut(pair, "=")
		if backends.NamesSecret(name) || slices.Contains(setup.Env, pair) {
			secrets = append(secrets, value)
		}
	}
	for _, server := range setup.MCP {
		secrets = append(secrets, server.URL)
		secrets = slices.AppendSeq(secrets, maps.Values(server.Headers))
		secrets = slices.AppendSeq(secrets, maps.Values(server.Env))
		// A CLI may print the address in a form of its own.
		if address, err := url.Parse(server.URL); err == nil {
			password, _ := address.User.Password()
			secrets = append(secrets, password, address.RawQuery)
		}
	}
	return backends.Redact(message, secrets...)
}
