package bridge_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/turnpike/turnpike/worker/bridge"
)

// A plugin defines the tool, and the worker does the rest for each turn. The requests are those that a CLI would send.
func Example() {
	tools := []bridge.Tool{{
		Name:        "who_asks",
		Description: "Returns the account of this conversation.",
		ReadOnly:    true,
		Call: func(_ context.Context, scope bridge.Scope, _ json.RawMessage) (string, error) {
			return scope.Account, nil
		},
	}}
	if err := bridge.Check(tools); err != nil {
		log.Fatal(err)
	}
	b := bridge.New()
	defer b.Close()
	server, err := b.Server(tools)
	if err != nil {
		log.Fatal(err)
	}

	revoke := b.Authorize("token", bridge.Scope{Account: "web"}, tools)
	fmt.Println(callWhoAsks(server.URL, "token"))
	revoke()
	fmt.Println(callWhoAsks(server.URL, "token"))
	// Output:
	// {"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"web"}]}}
	// this token is unknown, or its turn has ended
}

func callWhoAsks(url, token string) string {
	const call = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "who_asks"}}`
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(call))
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		log.Fatal(err)
	}
	return strings.TrimSpace(string(body))
}
