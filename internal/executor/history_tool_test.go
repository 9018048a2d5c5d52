package executor_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

type bearer string

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(request)
}

// readHistory calls the history tool several times at once, as a model may, and answers with one of the pages.
func readHistory(ctx context.Context, run testfleet.Run) (backends.Result, error) {
	transport := &mcp.StreamableClientTransport{
		Endpoint: run.Launch.Setup.MCP[0].URL, HTTPClient: &http.Client{Transport: bearer(run.Launch.Token)},
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return backends.Result{}, err
	}
	defer session.Close()
	pages := make([]*mcp.CallToolResult, 8)
	var calls errgroup.Group
	for index := range pages {
		calls.Go(func() (err error) {
			pages[index], err = session.CallTool(ctx, &mcp.CallToolParams{Name: "conversation_history"})
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return backends.Result{}, err
	}
	page := pages[0].Content[0].(*mcp.TextContent).Text
	result := backends.Result{Text: page, SessionID: "s", SessionFile: filepath.Join(run.Launch.Dir, "session")}
	return result, os.WriteFile(result.SessionFile, []byte(page+"\n"), 0o600)
}

func TestHistoryToolOfAForkNamesPDFsAndSendsNone(t *testing.T) {
	t.Parallel()
	reader := testfleet.Scripted("cli", backends.Traits{Portable: true, Confined: true, TakesPDF: true}, readHistory)
	reader.Defaults.BundleMCP = new(true)
	options := testfleet.Options{Config: `{mcp: {conversationTools: true}}`, Backends: []backends.Backend{reader}}
	api := testfleet.Serve(t, options).Operator()
	pdf := turn.File{Name: "plan.pdf", Data: []byte("%PDF-" + strings.Repeat("x", 100_000))}
	first := api.Ask(turn.Request{Conversation: "a", Model: "cli/m", Message: "read", Files: []turn.File{pdf}})
	forked := api.Ask(turn.Request{Conversation: "b", Fork: first.ID, Model: "cli/m", Message: "again"})
	wantParts(t, forked.Text, "plan.pdf")
	check.Equal(t, len(forked.Text) < 1000, true)
}
