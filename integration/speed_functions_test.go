package integration

import (
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// awaitCall serves Claude's requests for the function f, and returns the first one that is a call.
func (d *directCLI) awaitCall() gjson.Result {
	for {
		request := gjson.Parse(d.until(`"type":"control_request"`))
		switch request.Get("request.message.method").Str {
		case "tools/call":
			return request
		case "tools/list":
			d.answerAsServer(request, `{"tools":[{"name":"f","inputSchema":{"type":"object"}}]}`)
		default:
			d.answerAsServer(request,
				`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"c","version":"1"}}`)
		}
	}
}

func (d *directCLI) answerAsServer(request gjson.Result, result string) {
	d.send(`{"type":"control_response","response":{"subtype":"success","request_id":%s,`+
		`"response":{"mcp_response":{"jsonrpc":"2.0","id":%d,"result":%s}}}}`,
		request.Get("request_id").Raw, request.Get("request.message.id").Int(), result)
}

// BenchmarkToolRound measures the time from a function's result to the model's next call, on a warm Claude Code.
func BenchmarkToolRound(b *testing.B) {
	const rounds = 31
	cli, w := realcli.Claude, speedWorld(b)
	home := w.login("user", w.mock(), cli, "key")
	prompt := "hi" + mockapi.Call("f", `{}`) + mockapi.Rounds(rounds+1)

	direct := startDirect(b, w, cli, home)
	defer direct.stop()
	direct.send(`{"type":"control_request","request_id":"1",` +
		`"request":{"subtype":"initialize","sdkMcpServers":["caller"]}}`)
	direct.send(`{"type":"user","message":{"role":"user","content":%q}}`, prompt)
	call := direct.awaitCall()

	w.serve(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
	api := w.asOperator()
	request := turn.Request{Conversation: "c", Model: modelOf(cli), Message: prompt, Tools: []turn.Function{{Name: "f"}}}
	last := api.Ask(request)
	time.Sleep(2 * time.Second) // The worker starts a spare process meanwhile.

	var own, through bench.Sample
	measure := func(sample *bench.Sample, round func()) {
		time.Sleep(time.Second / 5)
		began := time.Now()
		round()
		sample.Latencies = append(sample.Latencies, time.Since(began))
	}
	for range rounds {
		if len(last.ToolCalls) != 1 {
			b.Fatalf("the round ended as %+v", last)
		}
		request.Message, request.ToolResults = "", []turn.ToolResult{{ID: last.ToolCalls[0].ID, Content: "sunny"}}
		measure(&through, func() { last = api.Ask(request) })
		measure(&own, func() {
			direct.answerAsServer(call, `{"content":[{"type":"text","text":"sunny"}]}`)
			call = direct.awaitCall()
		})
	}
	b.ReportMetric(own.Millis(0.5), "direct-round-ms")
	b.ReportMetric(through.Millis(0.5), "round-ms")
	b.ReportMetric(through.Millis(0.5)-own.Millis(0.5), "added-ms")
}
