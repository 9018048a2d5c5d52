package hosted

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Call is one prompt to put to a provider.
type Call struct {
	Model Model
	Key   string
	// Setup holds only what the model takes. Its limit on tokens is in Model.
	Setup backends.Setup
	// Messages ends with the prompt.
	Messages []Message
	Stream   *backends.Stream

	headers map[string]string
}

// Request is a call in a vendor's format.
type Request struct {
	// URL is the base URL, and Path what follows it.
	URL, Path string
	// Headers with no value are left out.
	Headers map[string]string
	// Body is sent as JSON.
	Body any
}

// Bearer returns the header that carries the call's key, for the vendors that take it as a bearer token.
func (c *Call) Bearer() map[string]string {
	if c.Key == "" {
		return nil
	}
	return map[string]string{"Authorization": "Bearer " + c.Key}
}

// Root returns the base URL without the /v1 that people often write at its end.
func (c *Call) Root() string { return withoutV1(c.Model.URL) }

func withoutV1(address string) string {
	return strings.TrimSuffix(strings.TrimRight(address, "/"), "/v1")
}

var client = sync.OnceValue(func() *http.Client {
	const idleConnections = 64
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = idleConnections
	// A redirect would carry a key in any header but Authorization to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: stay}
})

// post sends a request, and returns the body of a successful response. It refuses a response whose content type holds
// one of wrongTypes, which shows that the base URL leads to something other than the API.
func (c *Call) post(ctx context.Context, request Request, wrongTypes []string) (io.ReadCloser, error) {
	message, err := c.encode(ctx, request)
	if err != nil {
		return nil, err
	}
	response, err := client().Do(message)
	if err != nil {
		return nil, err
	}
	kind := response.Header.Get("Content-Type")
	wrong := slices.ContainsFunc(wrongTypes, func(name string) bool { return strings.Contains(kind, name) })
	if response.StatusCode < http.StatusMultipleChoices && !wrong {
		return liveBody{body: response.Body, stream: c.Stream}, nil
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return nil, backends.Reported(turn.ClassFormat,
			"%s answered %s (%.80s) instead of an event stream; check the provider's baseUrl",
			message.URL.Host, response.Status, kind)
	}
	const longestErrorBody = 64 << 10
	body, _ := io.ReadAll(io.LimitReader(response.Body, longestErrorBody)) // If it fails, the status is enough.
	return nil, ResponseFailure(response.StatusCode, response.Header, string(body))
}

func (c *Call) encode(ctx context.Context, request Request) (*http.Request, error) {
	address, err := url.JoinPath(request.URL, request.Path)
	if err != nil {
		return nil, err
	}
	// Each request has the whole conversation, and encoding/json would scan every message a second time.
	body, err := jsonv2.Marshal(request.Body, jsonv1.DefaultOptionsV1())
	if err != nil {
		return nil, err
	}
	message, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	common := map[string]string{"Content-Type": "application/json", "User-Agent": "turnpike"}
	for _, headers := range []map[string]string{common, request.Headers, c.headers} {
		for name, value := range headers {
			if value != "" {
				message.Header.Set(name, value)
			}
		}
	}
	return message, nil
}

// liveBody tells the watchdog about every read. A server's keep-alive comments show that it is working, but never
// reach a Reader.
type liveBody struct {
	body   io.ReadCloser
	stream *backends.Stream
}

func (b liveBody) Read(buffer []byte) (int, error) {
	defer b.stream.Alive()
	return b.body.Read(buffer)
}

func (b liveBody) Close() error { return b.body.Close() }
