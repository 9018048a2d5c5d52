package httpapi

import (
	"net/http"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
)

func (s *server) handle(route route) http.HandlerFunc {
	return func(writer http.ResponseWriter, request *http.Request) {
		x := httpio.NewExchange(writer, request)
		var err error
		if x.Account, err = s.tokens.authorize(request, route.access); err == nil {
			err = route.serve(x)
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
