// Package mcpsse serves MCP servers that speak the protocol's older transport, SSE. It tells them from those that speak
// streamable HTTP, and relays them to a CLI that lacks SSE.
package mcpsse

import (
	"errors"
	"net/http"
	"net/url"
)

// newClient returns a client that sends a server's headers, and that goes to no other host: they may hold a secret, and
// both a redirect and SSE's first event name an address.
func newClient(address string, headers map[string]string) *http.Client {
	return &http.Client{Transport: oneServer{address: address, headers: headers}}
}

type oneServer struct {
	address string
	headers map[string]string
}

func (s oneServer) RoundTrip(request *http.Request) (*http.Response, error) {
	own, err := url.Parse(s.address)
	if err != nil || request.URL.Scheme != own.Scheme || request.URL.Host != own.Host {
		return nil, errors.New("the MCP server named an address on another host")
	}
	request = request.Clone(request.Context())
	for name, value := range s.headers {
		request.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(request)
}
