// Package mockapi is a loopback stand-in for the model APIs of Anthropic, OpenAI and Google, for tests and benchmarks.
//
// It answers "echo: <last line of the last user text> | turns=<user texts seen>", in two deltas and with Usage.
// Directives in that last line select other behaviour, the same for every vendor:
//
//	"hello " + mockapi.Fail(mockapi.Overloaded) + mockapi.Once
package mockapi

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
)

// Server is a running mock. Its methods may be called concurrently.
type Server struct {
	// URL is the base URL for Anthropic and Gemini clients. OpenAI clients take URL + "/v1".
	URL string

	http     *httptest.Server
	shutdown context.CancelFunc

	mutex    sync.Mutex
	requests []Request
	// changed is closed, and replaced, by each request and each Release.
	changed       chan struct{}
	released      map[string]bool
	seen          map[string]bool
	failedVendors map[Vendor]Failure
	failedKeys    map[string]Failure
	scripted      map[string][]string
}

// protocol is one vendor's wire format.
type protocol interface {
	// parse fills in the request from its Body.
	parse(r *http.Request, request *Request) error
	refuse(w http.ResponseWriter, failure Failure)
	answer(w http.ResponseWriter, request Request, reply reply)
}

// Start serves on a free loopback port until Close.
func Start() *Server {
	ctx, shutdown := context.WithCancel(context.Background())
	s := &Server{
		shutdown: shutdown, changed: make(chan struct{}), released: map[string]bool{}, seen: map[string]bool{},
		failedVendors: map[Vendor]Failure{}, failedKeys: map[string]Failure{}, scripted: map[string][]string{},
	}
	routes := http.NewServeMux()
	s.routeAnthropic(routes)
	s.routeChat(routes)
	s.routeResponses(routes)
	s.routeGemini(routes)
	s.http = httptest.NewUnstartedServer(routes)
	s.http.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	s.http.Start()
	s.URL = s.http.URL
	return s
}

// Close ends the requests that still wait, and stops the server.
func (s *Server) Close() {
	s.shutdown()
	s.http.CloseClientConnections()
	s.http.Close()
}

// FailVendor fails every later request to a vendor. None ends that.
func (s *Server) FailVendor(vendor Vendor, failure Failure) {
	s.update(func() { s.failedVendors[vendor] = failure })
}

// FailKey fails every later request that carries a key. None ends that.
func (s *Server) FailKey(key string, failure Failure) {
	s.update(func() { s.failedKeys[key] = failure })
}

// Script answers the next requests that mention a word as if these were their prompts, one each and in order.
func (s *Server) Script(word string, prompts ...string) {
	s.update(func() { s.scripted[word] = prompts })
}

// Release lets the answers that wait at Gate(name) go on, now and from now on.
func (s *Server) Release(name string) {
	s.update(func() { s.released[name] = true })
}

// Requests returns the model requests so far, failed ones too, oldest first.
func (s *Server) Requests() []Request {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.requests)
}

// Forget drops the recorded requests, which a long benchmark would otherwise pile up.
func (s *Server) Forget() {
	s.update(func() { s.requests = nil })
}

// Find returns the requests whose last user text holds text, oldest first.
func (s *Server) Find(text string) []Request {
	lacksText := func(request Request) bool { return !strings.Contains(request.Prompt(), text) }
	return slices.DeleteFunc(s.Requests(), lacksText)
}

// Await waits until Find has a request to return, and returns the newest.
func (s *Server) Await(ctx context.Context, text string) (Request, error) {
	var found Request
	err := s.wait(ctx, func() bool {
		for _, found = range slices.Backward(s.requests) {
			if strings.Contains(found.Prompt(), text) {
				return true
			}
		}
		found = Request{}
		return false
	})
	return found, err
}

func (s *Server) update(change func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) wait(ctx context.Context, ready func() bool) error {
	for {
		s.mutex.Lock()
		done, changed := ready(), s.changed
		s.mutex.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// model returns the handler of a vendor's model requests.
func (s *Server) model(vendor Vendor, wire protocol) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := Request{Vendor: vendor, Key: keyOf(r), Header: r.Header}
		var err error
		request.Body, err = io.ReadAll(r.Body)
		if err == nil {
			err = wire.parse(r, &request)
		}
		if err != nil {
			http.Error(w, "mockapi: "+err.Error(), http.StatusBadRequest)
			return
		}
		script := s.record(request)
		if script.failure != None {
			wire.refuse(w, script.failure)
			return
		}
		wire.answer(w, request, s.compose(r.Context(), request, script))
	}
}

// record keeps the request and decides what becomes of it.
func (s *Server) record(request Request) script {
	plan := parseScript(request.Prompt())
	if asksForRest(request.Prompt()) {
		// The CLI is asking for the rest of a cut answer, so the script of the user's last prompt still applies.
		for _, text := range request.UserTexts {
			if !asksForRest(text) {
				plan = parseScript(text)
			}
		}
	}
	s.update(func() {
		s.requests = append(s.requests, request)
		if plan.once {
			if s.seen[plan.line] {
				plan = script{echo: plan.echo}
			} else {
				s.seen[plan.line] = true
			}
		}
		for word, texts := range s.scripted {
			if len(texts) > 0 && request.Mentions(word) {
				plan, s.scripted[word] = parseScript(texts[0]), texts[1:]
			}
		}
		if plan.late && len(plan.nextCalls(request)) > 0 {
			plan.failure = None
		}
		plan.failure = cmp.Or(s.failedKeys[request.Key], s.failedVendors[request.Vendor], plan.failure)
		if request.Key == "" {
			plan.failure = Auth
		}
	})
	return plan
}

// asksForRest reports whether a text is Claude Code's or Copilot's request to continue an answer.
func asksForRest(text string) bool {
	return strings.HasPrefix(text, claudeContinues) || text == "Please continue from where you left off."
}

func keyOf(r *http.Request) string {
	bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	return cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), bearer)
}
