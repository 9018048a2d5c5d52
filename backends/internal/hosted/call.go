package hosted

import (
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
)

// Call is one request to make. It is also the HTTP client to give the vendor's SDK.
type Call struct {
	URL, Key      string
	Model, System string
	// MaxTokens is 0 unless the config gives one for the model.
	MaxTokens int64
	Prompt    backends.Prompt
	Stream    *backends.Stream

	headers map[string]string
}

var client = sync.OnceValue(func() *http.Client {
	const idleConnections = 64
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = idleConnections
	// A redirect would carry a key in any header but Authorization to another host.
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
})

// Do sends a request with the configured headers, and turns any answer but an event stream into a *backends.Error.
func (c *Call) Do(request *http.Request) (*http.Response, error) {
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	response, err := client().Do(request)
	if err != nil {
		return nil, err
	}
	kind := response.Header.Get("Content-Type")
	if response.StatusCode < http.StatusMultipleChoices && !strings.Contains(kind, "/json") && !strings.Contains(kind, "/html") {
		response.Body = liveBody{response.Body, c.Stream}
		return response, nil
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusBadRequest {
		return nil, backends.Reported(turn.ClassFormat, "%s answered %s (%.80s) instead of an event stream; check the provider's baseUrl",
			request.URL.Host, response.Status, kind)
	}
	const longestErrorBody = 64 << 10
	body, _ := io.ReadAll(io.LimitReader(response.Body, longestErrorBody)) // The status alone will do.
	return nil, refusal(response, string(body))
}

// liveBody feeds the watchdog with the keep-alives that an SDK swallows.
type liveBody struct {
	io.ReadCloser
	stream *backends.Stream
}

func (b liveBody) Read(buffer []byte) (int, error) {
	defer b.stream.Alive()
	return b.ReadCloser.Read(buffer)
}
