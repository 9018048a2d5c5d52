package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// instantTool returns the URL of an MCP server whose tool "look" answers at once.
func instantTool(b *testing.B) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "caller"}, nil)
	server.AddTool(&mcp.Tool{Name: "look", InputSchema: map[string]any{"type": "object"}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "found"}}}, nil
		})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
	b.Cleanup(web.Close)
	return web.URL
}

// toolLoop answers a conversation's calls until the model makes none.
func toolLoop(api testfleet.Caller, request turn.Request) (rounds int) {
	request.Tools = []turn.Function{{Name: "look"}}
	for ended := api.Ask(request); len(ended.ToolCalls) > 0; ended = api.Ask(request) {
		request.Message, request.ToolResults = "", []turn.ToolResult{{ID: ended.ToolCalls[0].ID, Content: "found"}}
		rounds++
	}
	return rounds
}

// BenchmarkToolRound compares a round of a function through Turnpike with that of an instant MCP tool in the bare CLI.
// A round's time is what it adds to a turn with no call.
func BenchmarkToolRound(b *testing.B) {
	const rounds = 4 // The bare Gemini CLI takes five like calls for an endless loop.
	for _, cli := range realcli.All() {
		b.Run(cli.Command, func(b *testing.B) {
			w := speedWorld(b)
			mock := w.mock()
			home := w.login("user", mock, cli, "key")
			direct := startDirect(b, w, cli, home, instantTool(b))
			defer direct.stop()
			w.serve(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
			api := w.asOperator()

			var bare, pooled bench.Sample
			for index := range 16 {
				plain := fmt.Sprint("turn ", index)
				loop := plain + mockapi.Call("look", fmt.Sprintf(`{"n":%d}`, index)) + mockapi.Rounds(rounds)
				for sample, say := range map[*bench.Sample]func(string){
					&bare: func(message string) { direct.say(message) },
					&pooled: func(message string) {
						toolLoop(api, turn.Request{Conversation: "c", Model: modelOf(cli), Message: message})
					},
				} {
					took := func(message string) time.Duration {
						time.Sleep(time.Second / 5)
						began := time.Now()
						say(message)
						return time.Since(began)
					}
					without := took(plain)
					sample.Latencies = append(sample.Latencies, (took(loop)-without)/rounds)
					requests := mock.Requests()
					check.Equal(b, len(requests[len(requests)-1].ToolResults), rounds)
					check.Equal(b, requests[len(requests)-1].Mentions("found"), true)
					mock.Forget()
				}
			}
			b.ReportMetric(bare.Millis(0.5), "direct-round-ms")
			b.ReportMetric(pooled.Millis(0.5), "round-ms")
			b.ReportMetric(pooled.Millis(0.5)-bare.Millis(0.5), "added-ms")
			b.ReportMetric(pooled.Millis(0.5)/bare.Millis(0.5), "round/direct")
		})
	}
}
