package httpapi

import (
	"context"
	"io"
	"net/http"

	"github.com/turnpike/turnpike/internal/httpapi/anthropic"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/turn"
)

var errRevoked = turn.Refuse(turn.CodeUnauthorized,
	"the token was revoked during the call; use one from auth.tokens in the dispatcher's config")

// newExchange returns an exchange whose errors have the shape that its caller reads.
func newExchange(writer http.ResponseWriter, request *http.Request) *httpio.Exchange {
	x := httpio.NewExchange(writer, request)
	if anthropic.IsFor(request) {
		x.ErrorShape = anthropic.ErrorShape
	}
	return x
}

func (s *server) handle(route route) http.HandlerFunc {
	return func(writer http.ResponseWriter, request *http.Request) {
		x := newExchange(writer, request)
		granted, err := s.tokens.authorize(request, route.access)
		if err == nil {
			err = serveWhileValid(x, granted, route)
		}
		if err == nil {
			return
		}
		failure := httpio.AsProblem(err)
		// The message stays out of the log, since it may quote the request.
		s.log.Debug().Str("route", request.Pattern).Str("account", x.Account).Str("turn", string(failure.Turn)).
			Int("status", failure.Status).Str("code", failure.Code).Msg("answered with an error")
		x.Fail(failure)
	}
}

// serveWhileValid serves a route, and ends the call as soon as its token is revoked.
func serveWhileValid(x *httpio.Exchange, granted grant, route route) error {
	if granted.valid == nil {
		return route.serve(x)
	}
	ctx, cancel := context.WithCancelCause(x.Request.Context())
	defer cancel(nil)
	defer context.AfterFunc(granted.valid, func() { cancel(errRevoked) })()
	x.Account = granted.account
	x.Request = x.Request.WithContext(ctx)
	x.Request.Body = grantedBody{ReadCloser: x.Request.Body, granted: granted}
	err := route.serve(x)
	if err != nil && granted.valid.Err() != nil {
		return errRevoked
	}
	return err
}

// grantedBody is the body of a request, which cannot be finished once its token is revoked.
type grantedBody struct {
	io.ReadCloser
	granted grant
}

func (b grantedBody) Read(into []byte) (int, error) {
	count, err := b.ReadCloser.Read(into)
	if b.granted.valid.Err() != nil {
		return 0, errRevoked
	}
	return count, err
}
