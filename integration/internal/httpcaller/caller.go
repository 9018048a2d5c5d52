// Package httpcaller calls a dispatcher's HTTP API for a test, and checks every response against the OpenAPI file.
package httpcaller

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// Caller makes calls for one account. Its methods end the test if the API cannot be reached.
type Caller struct {
	// URL is the base of the API.
	URL   string
	token string
	t     testing.TB
}

// New returns a caller that presents a bearer token, or none if that is empty.
func New(t testing.TB, url, token string) Caller {
	return Caller{URL: url, token: token, t: t}
}

// Call sends an operation, such as "GET /v1/turns". A body that is a string goes as it is, and any other as JSON.
// The headers are names and values in turn.
func (c Caller) Call(operation string, body any, headers ...string) Reply {
	c.t.Helper()
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		check.Must(c.t, err)
		text = string(encoded)
	}
	method, path, _ := strings.Cut(operation, " ")
	ctx, hangUp := context.WithCancel(check.Context(c.t))
	c.t.Cleanup(hangUp)
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(text))
	check.Must(c.t, err)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for index := 0; index < len(headers); index += 2 {
		request.Header.Set(headers[index], headers[index+1])
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // Ending its context closes it.
	check.Must(c.t, err)
	return Reply{
		Response: response, t: c.t, lines: bufio.NewReader(response.Body), HangUp: hangUp,
		schema: describedAs(c.t, response),
	}
}

// Submit returns the turn as it was accepted.
func (c Caller) Submit(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.Call("POST /v1/turns", request).Turn(http.StatusAccepted)
}

// Finish submits a turn, and returns it once it has finished.
func (c Caller) Finish(request turn.Request) turn.Turn {
	c.t.Helper()
	return c.Call("POST /v1/turns?wait=true", request).Turn(http.StatusOK)
}

// Get returns a turn as it stands.
func (c Caller) Get(id turn.ID) turn.Turn {
	c.t.Helper()
	return c.Call("GET /v1/turns/"+string(id), nil).Turn(http.StatusOK)
}

// Watch opens a turn's event stream.
func (c Caller) Watch(id turn.ID, headers ...string) Reply {
	c.t.Helper()
	return c.Call("GET /v1/turns/"+string(id)+"/events", nil, headers...)
}

// Wait returns a turn once it has finished.
func (c Caller) Wait(id turn.ID) turn.Turn {
	c.t.Helper()
	for events := c.Watch(id); ; {
		event := events.Event()
		if event.Type == turn.EventDone {
			return *event.Turn
		}
	}
}

// Listed returns the ids on the first page of a listing, given its URL query.
func (c Caller) Listed(query string) (ids []turn.ID) {
	c.t.Helper()
	for _, listed := range Body[turn.Page](c.Call("GET /v1/turns?"+query, nil), http.StatusOK).Turns {
		ids = append(ids, listed.ID)
	}
	return ids
}
