package bridge_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/turn"
	"github.com/turnpike/turnpike/worker/bridge"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var whoami = bridge.Tool{Name: "whoami", Call: tellScope}

func tellScope(_ context.Context, scope bridge.Scope, _ json.RawMessage) (string, error) {
	return scope.Account + " " + scope.Conversation, nil
}

func open(t *testing.T) (*bridge.Bridge, string) {
	b := bridge.New()
	t.Cleanup(b.Close)
	server, err := b.Server(nil)
	if err != nil {
		t.Fatal(err)
	}
	return b, server.URL
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func connect(t *testing.T, url, token string) *mcp.ClientSession {
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token)}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return session
}

// expect calls a tool, and looks for want in its text, which starts with "error: " after a failure.
func expect(t *testing.T, session *mcp.ClientSession, tool, arguments, want string) {
	t.Helper()
	params := &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	result, err := session.CallTool(t.Context(), params)
	got := fmt.Sprint("error: ", err)
	if err == nil {
		got = result.Content[0].(*mcp.TextContent).Text
		if result.IsError {
			got = "error: " + got
		}
	}
	if !strings.Contains(got, want) {
		t.Errorf("%s %s gave %.300q, want %q", tool, arguments, got, want)
	}
}

func expectStatus(t *testing.T, method, url, token string, want int) {
	t.Helper()
	body := strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`)
	request, _ := http.NewRequestWithContext(t.Context(), method, url, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := bearer(token).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		t.Errorf("%s with %q gave %d, want %d", method, token, response.StatusCode, want)
	}
}

func TestATokenSeesOnlyItsOwnToolsAndScope(t *testing.T) {
	t.Parallel()
	b, url := open(t)
	b.Authorize("one", bridge.Scope{Account: "first", Conversation: "a"},
		[]bridge.Tool{whoami, {Name: "private", Call: whoami.Call}})
	b.Authorize("two", bridge.Scope{Account: "second", Conversation: "b"}, []bridge.Tool{whoami})
	one, two := connect(t, url, "one"), connect(t, url, "two")
	expect(t, one, "private", "{}", "first a")
	expect(t, two, "whoami", `{"Account": "first"}`, "second b")
	expect(t, two, "private", "{}", "unknown tool")
	expectStatus(t, http.MethodPost, url, "three", http.StatusUnauthorized)
}

func TestATokenWorksOnlyDuringItsTurnsAndItsConnectionOutlivesThem(t *testing.T) {
	t.Parallel()
	b, url := open(t)
	revoke := b.Authorize("token", bridge.Scope{Account: "first"}, []bridge.Tool{whoami})
	session := connect(t, url, "token")
	expectStatus(t, http.MethodPost, url, "token", http.StatusOK)
	revoke()
	expectStatus(t, http.MethodPost, url, "token", http.StatusUnauthorized)
	expectStatus(t, http.MethodGet, url, "token", http.StatusMethodNotAllowed)

	b.Authorize("token", bridge.Scope{Account: "second"}, []bridge.Tool{whoami})
	revoke()
	expect(t, session, "whoami", "{}", "second")
}

func TestRevokingCancelsARunningCall(t *testing.T) {
	t.Parallel()
	b, url := open(t)
	var revoke func()
	authorized := make(chan struct{})
	wait := func(ctx context.Context, _ bridge.Scope, _ json.RawMessage) (string, error) {
		<-authorized
		go revoke()
		<-ctx.Done()
		return "", ctx.Err()
	}
	revoke = b.Authorize("token", bridge.Scope{}, []bridge.Tool{{Name: "wait", Call: wait}})
	close(authorized)
	expect(t, connect(t, url, "token"), "wait", "{}", "error: context canceled")
}

func TestBuiltInToolsAndBadCalls(t *testing.T) {
	t.Parallel()
	b, url := open(t)
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "SKILL.md"), []byte("steps"), 0o600); err != nil {
		t.Fatal(err)
	}
	history := []turn.Message{
		{Role: turn.User, Content: strings.Repeat("x", 30_000)}, {Role: turn.Assistant, Content: "<ok>"},
	}
	crash := func(context.Context, bridge.Scope, json.RawMessage) (string, error) { panic("oops") }
	tools := []bridge.Tool{
		bridge.SkillTool([]backends.Skill{{Name: "greet", Dir: folder}}),
		bridge.HistoryTool(func(context.Context) ([]turn.Message, error) { return history, nil }),
		bridge.StatusTool(func() turn.Turn { return turn.Turn{Model: "a/b"} }),
		{Name: "crash", Call: crash},
	}
	if err := bridge.Check(tools); err != nil {
		t.Fatal(err)
	}
	b.Authorize("token", bridge.Scope{}, tools)
	session := connect(t, url, "token")
	expect(t, session, "crash", "{}", "error: the tool crash crashed: oops")
	expect(t, session, "read_skill", `{"name": "greet"}`, "steps")
	expect(t, session, "read_skill", `{"name": "gret"}`, `did you mean "greet"?`)
	expect(t, session, "read_skill", `{}`, "error: bad arguments")
	expect(t, session, "conversation_history", `null`,
		`{"earlier":1,"messages":[{"role":"assistant","content":"<ok>"}]}`)
	expect(t, session, "conversation_history", `{"before": 1}`, "x (truncated)")
	expect(t, session, "conversation_status", "{}", `"model":"a/b"`)
}

func TestCheckNamesABadTool(t *testing.T) {
	t.Parallel()
	for want, tool := range map[string]bridge.Tool{
		"two bridge tools": whoami,
		"give a Name":      {Name: "a b", Call: whoami.Call},
		"set Call":         {Name: "a"},
		`not "object"`:     {Name: "a", Call: whoami.Call, InputSchema: json.RawMessage(`{"type": "string"}`)},
		"InputSchema":      {Name: "a", Call: whoami.Call, InputSchema: json.RawMessage(`{`)},
	} {
		if err := bridge.Check([]bridge.Tool{whoami, tool}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
