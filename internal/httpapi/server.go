// Package httpapi routes and authorizes the dispatcher's HTTP requests, and serves the native API, the health checks
// and the metrics. Each chat format is a subpackage, and httpio holds what all of them share.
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

	"github.com/turnpike/turnpike/internal/chat"
	"github.com/turnpike/turnpike/internal/console"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/httpapi/anthropic"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/internal/httpapi/responses"
	"github.com/turnpike/turnpike/turn"
)

//go:embed openapi.yaml
var openAPI []byte

// Options is what the handler needs.
type Options struct {
	Service *dispatcher.Service
	// OperatorToken acts as turn.Operator.
	OperatorToken string
	// Origins are those whose pages a browser lets call the API.
	Origins []string
	Limits  turn.Limits
	Metrics prometheus.Gatherer
	Log     zerolog.Logger
}

// New returns the handler of every path. It sets its own write deadlines, so give the server no WriteTimeout.
// To stop without cancelling the turns of waiting chats, end the requests' context with http.ErrServerClosed.
func New(options Options) http.Handler {
	chats := &chat.Service{
		Dispatcher: options.Service, Limits: options.Limits, Log: options.Log,
		Stopping: http.ErrServerClosed,
	}
	s := &server{
		openai: openai.API{Chat: chats}, responses: responses.API{Chat: chats}, anthropic: anthropic.API{Chat: chats},
		service: options.Service, limits: options.Limits, metrics: options.Metrics,
		tokens: newTokens(options.OperatorToken, options.Service), log: options.Log,
	}
	mux := http.NewServeMux()
	for path, methods := range s.routes() {
		for method, route := range methods {
			mux.Handle(method+" "+path, s.handle(route))
		}
		mux.Handle(path, wrongMethod(slices.Sorted(maps.Keys(methods))))
	}
	console.Mount(mux)
	mux.Handle("/", s.handle(route{anyone, unknownPath}))
	return AllowOrigins(options.Origins, mux)
}

type server struct {
	service   *dispatcher.Service
	openai    openai.API
	responses responses.API
	anthropic anthropic.API
	limits    turn.Limits
	metrics   prometheus.Gatherer
	tokens    tokens
	log       zerolog.Logger
}

// route is one operation. The error that serve returns becomes the response, so it must return nil once
// it has written anything.
type route struct {
	access access
	serve  func(*httpio.Exchange) error
}

// routes holds the operations by path and method, exactly as openapi.yaml lists them.
func (s *server) routes() map[string]map[string]route {
	const get, post = http.MethodGet, http.MethodPost
	metrics := promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{})
	return map[string]map[string]route{
		"/v1/turns":                    {post: {anyAccount, s.submit}, get: {anyAccount, s.list}},
		"/v1/turns/{id}":               {get: {anyAccount, s.describeTurn}},
		"/v1/turns/{id}/request":       {get: {anyAccount, s.request}},
		"/v1/turns/{id}/events":        {get: {anyAccount, s.events}},
		"/v1/turns/{id}/cancel":        {post: {anyAccount, s.cancel}},
		"/v1/turns/{id}/replay":        {post: {anyAccount, s.replay}},
		"/v1/queue/cancel":             {post: {anyAccount, s.cancelQueued}},
		"/v1/usage":                    {get: {anyAccount, s.usage}},
		"/v1/conversations":            {get: {anyAccount, s.conversations}},
		"/v1/conversations/{id}":       {http.MethodDelete: {anyAccount, s.forget}},
		"/v1/conversations/{id}/reset": {post: {anyAccount, s.reset}},
		"/v1/chat/completions":         {post: {anyAccount, s.openai.Complete}},
		"/v1/responses":                {post: {anyAccount, s.responses.Create}},
		"/v1/responses/{id}":           {get: {anyAccount, s.responses.Retrieve}},
		"/v1/responses/{id}/cancel":    {post: {anyAccount, s.responses.Cancel}},
		"/v1/messages":                 {post: {anyAccount, s.anthropic.Create}},
		"/v1/models":                   {get: {anyAccount, s.models}},
		"/v1/models/{id...}":           {get: {anyAccount, s.model}},
		"/v1/status":                   {get: {operator, s.status}},
		"/v1/lanes/{name}/pause":       {post: {operator, s.pause}},
		"/v1/lanes/{name}/resume":      {post: {operator, s.resume}},
		"/v1/activity":                 {get: {operator, s.activity}},
		"/v1/cooldowns/end":            {post: {operator, s.endCooldowns}},
		"/healthz":                     {get: {anyone, healthy}},
		"/readyz":                      {get: {anyone, s.ready}},
		"/openapi.yaml":                {get: {anyAccount, describe}},
		"/v1/turns/{id}/approvals/{approval}": {
			post: {anyAccount, s.decide},
		},
		"/metrics": {get: {operator, func(x *httpio.Exchange) error {
			metrics.ServeHTTP(x.Writer, x.Request)
			return nil
		}}},
	}
}

func wrongMethod(allowed []string) http.HandlerFunc {
	allow := strings.Join(allowed, ", ")
	return func(writer http.ResponseWriter, request *http.Request) {
		writer.Header().Set("Allow", allow)
		refusal := turn.Refuse(turn.CodeInvalid, "this path takes %s, not %.20s", allow, request.Method)
		failure := httpio.AsProblem(refusal)
		failure.Status = http.StatusMethodNotAllowed
		newExchange(writer, request).Fail(failure)
	}
}

func unknownPath(x *httpio.Exchange) error {
	if x.Request.URL.Path == "/v1/messages/count_tokens" {
		return turn.Refuse(turn.CodeNotFound,
			"Turnpike cannot count tokens ahead, since a CLI adds a prompt of its own; read a reply's usage")
	}
	return turn.Refuse(turn.CodeNotFound,
		"there is nothing at %.200q; an OpenAI client needs a base URL that ends in /v1, "+
			"and an Anthropic client one that does not",
		x.Request.URL.Path)
}

func describe(x *httpio.Exchange) error {
	x.Send(http.StatusOK, "application/yaml", openAPI)
	return nil
}
