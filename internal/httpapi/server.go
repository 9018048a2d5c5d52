// Package httpapi is the dispatcher's HTTP face: the native API, the OpenAI-compatible endpoint, health checks,
// metrics and the console.
package httpapi

import (
	_ "embed"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/console"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/turn"
)

//go:embed openapi.yaml
var openAPI []byte

// Options is what the handler needs.
type Options struct {
	Service *dispatcher.Service
	// OperatorToken acts as turn.Operator.
	OperatorToken string
	Config        *config.Config
	Limits        turn.Limits
	Metrics       prometheus.Gatherer
	Log           zerolog.Logger
}

// New returns the handler of every path. It sets its own write deadlines, so give the server no WriteTimeout.
func New(options Options) http.Handler {
	s := &server{Options: options, tokens: newTokens(options.OperatorToken, options.Config.Tokens)}
	mux := http.NewServeMux()
	for path, methods := range s.routes() {
		for method, route := range methods {
			mux.Handle(method+" "+path, s.handle(route))
		}
		mux.Handle(path, wrongMethod(slices.Sorted(maps.Keys(methods))))
	}
	console.Mount(mux)
	mux.Handle("/", s.handle(route{anyone, unknownPath}))
	return mux
}

type server struct {
	Options
	tokens tokens
}

// exchange is one request and its response.
type exchange struct {
	response
	request *http.Request
	account string
}

// route is one operation. The error that serve returns becomes the response, so it returns none once it has written.
type route struct {
	access access
	serve  func(*exchange) error
}

// routes holds the operations by path and method, exactly as openapi.yaml lists them.
func (s *server) routes() map[string]map[string]route {
	const get, post = http.MethodGet, http.MethodPost
	metrics := promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{})
	return map[string]map[string]route{
		"/v1/turns":                    {post: {anyAccount, s.submit}, get: {anyAccount, s.list}},
		"/v1/turns/{id}":               {get: {anyAccount, s.get}},
		"/v1/turns/{id}/events":        {get: {anyAccount, s.events}},
		"/v1/turns/{id}/cancel":        {post: {anyAccount, s.cancel}},
		"/v1/turns/{id}/replay":        {post: {anyAccount, s.replay}},
		"/v1/conversations/{id}":       {http.MethodDelete: {anyAccount, s.forget}},
		"/v1/conversations/{id}/reset": {post: {anyAccount, s.reset}},
		"/v1/chat/completions":         {post: {anyAccount, s.complete}},
		"/v1/models":                   {get: {anyAccount, s.models}},
		"/v1/models/{id...}":           {get: {anyAccount, s.model}},
		"/v1/status":                   {get: {operator, s.status}},
		"/v1/lanes/{name}/pause":       {post: {operator, s.pause}},
		"/v1/lanes/{name}/resume":      {post: {operator, s.resume}},
		"/healthz":                     {get: {anyone, healthy}},
		"/readyz":                      {get: {anyone, s.ready}},
		"/openapi.yaml":                {get: {anyAccount, describe}},
		"/metrics": {get: {operator, func(x *exchange) error {
			metrics.ServeHTTP(x.writer, x.request)
			return nil
		}}},
	}
}

func (s *server) handle(route route) http.HandlerFunc {
	return func(writer http.ResponseWriter, request *http.Request) {
		x := &exchange{response: newResponse(writer), request: request}
		var err error
		if x.account, err = s.tokens.admit(request, route.access); err == nil {
			err = route.serve(x)
		}
		if err == nil {
			return
		}
		failure := asProblem(err)
		// The message stays out of the log, since it may quote the request.
		s.Log.Debug().Str("route", request.Pattern).Str("account", x.account).Str("turn", string(failure.Turn)).
			Int("status", failure.status).Str("code", failure.Code).Msg("answered with an error")
		x.fail(failure)
	}
}

func wrongMethod(allowed []string) http.HandlerFunc {
	allow := strings.Join(allowed, ", ")
	return func(writer http.ResponseWriter, request *http.Request) {
		writer.Header().Set("Allow", allow)
		failure := asProblem(turn.Refuse(turn.CodeInvalid, "this path takes %s, not %.20s", allow, request.Method))
		failure.status = http.StatusMethodNotAllowed
		newResponse(writer).fail(failure)
	}
}

func unknownPath(x *exchange) error {
	return turn.Refuse(turn.CodeNotFound,
		"there is nothing at %.200q; an OpenAI client needs a base URL that ends in /v1, and must use Chat Completions, not Responses",
		x.request.URL.Path)
}

func describe(x *exchange) error {
	x.send(http.StatusOK, "application/yaml", openAPI)
	return nil
}
