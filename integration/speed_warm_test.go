package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// directCLI is a CLI as npm installs it, driven over its own protocol with no Turnpike in between.
type directCLI struct {
	b       *testing.B
	cli     realcli.CLI
	cmd     *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
	session string
}

// startDirect starts a CLI. If server is not empty, it is the URL of an MCP server whose tools the CLI calls unasked.
func startDirect(b *testing.B, w *world, cli realcli.CLI, home realcli.Home, server string) *directCLI {
	backend := w.config.Backends[cli.Provider]
	args := map[string][]string{
		"claude": {
			"-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose",
			"--include-partial-messages", "--setting-sources", "", "--strict-mcp-config", "--tools", "", "--model",
			cli.Model,
		},
		"codex":  {"app-server"},
		"gemini": {"--acp", "--model", cli.Model},
	}[cli.Command]
	acpServers := ""
	if server != "" {
		args = append(args, map[string][]string{
			"claude": {
				"--allowedTools", "mcp__caller", "--mcp-config",
				fmt.Sprintf(`{"mcpServers":{"caller":{"type":"http","url":%q,"alwaysLoad":true}}}`, server),
			},
			"codex": {
				"-c", fmt.Sprintf(`mcp_servers.caller={url=%q,required=true}`, server),
				"-c", `mcp_servers.caller.default_tools_approval_mode="approve"`,
				"-c", `features.code_mode.direct_only_tool_namespaces=["mcp__caller"]`,
			},
			"gemini": {"--approval-mode", "yolo"},
		}[cli.Command]...)
		acpServers = fmt.Sprintf(`{"type":"http","name":"caller","url":%q,"headers":[]}`, server)
	}
	cmd := exec.Command(backend.Command, args...)
	cmd.Env = backend.Environ(home.Env, "GEMINI_CLI_TRUST_WORKSPACE=true")
	cmd.Dir = w.path("cwd")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	d := &directCLI{
		b: b, cli: cli, cmd: cmd, input: check.Value(cmd.StdinPipe()),
		output: bufio.NewReader(check.Value(cmd.StdoutPipe())),
	}
	check.Must(b, cmd.Start())
	var opened struct {
		Result struct {
			SessionID string
			Thread    struct{ ID string }
		}
	}
	switch cli.Command {
	case "codex":
		d.send(`{"id":1,"method":"initialize","params":{"clientInfo":{"name":"direct","version":"1"}}}`)
		d.until(`"id":1,`)
		d.send(`{"method":"initialized"}`)
		d.send(`{"id":2,"method":"thread/start","params":{"model":%q,"cwd":%q,`+
			`"approvalPolicy":"never","sandbox":"read-only"}}`, cli.Model, cmd.Dir)
		check.Must(b, json.Unmarshal([]byte(d.until(`"id":2,`)), &opened))
	case "gemini":
		d.send(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1,"clientCapabilities":{}}}`)
		d.until(`"id":1,`)
		d.send(`{"jsonrpc":"2.0","id":2,"method":"session/new","params":{"cwd":%q,"mcpServers":[%s]}}`,
			cmd.Dir, acpServers)
		check.Must(b, json.Unmarshal([]byte(d.until(`"id":2,`)), &opened))
	}
	d.session = opened.Result.SessionID + opened.Result.Thread.ID
	return d
}

func (d *directCLI) send(format string, args ...any) {
	check.Value(fmt.Fprintf(d.input, format+"\n", args...))
}

func (d *directCLI) until(text string) string {
	for {
		line, err := d.output.ReadString('\n')
		check.Must(d.b, err)
		if strings.Contains(line, text) {
			return line
		}
	}
}

// ask runs one turn to its end, and returns the time at which its first text came.
func (d *directCLI) ask() time.Time { return d.say("hi") }

func (d *directCLI) say(message string) time.Time {
	var first, last string
	switch d.cli.Command {
	case "claude":
		d.send(`{"type":"user","message":{"role":"user","content":%q}}`, message)
		first, last = `"text_delta"`, `"type":"result"`
	case "codex":
		d.send(`{"id":3,"method":"turn/start","params":{"threadId":%q,"input":[{"type":"text","text":%q}]}}`,
			d.session, message)
		first, last = "item/agentMessage/delta", "turn/completed"
	case "gemini":
		d.send(`{"jsonrpc":"2.0","id":3,"method":"session/prompt",`+
			`"params":{"sessionId":%q,"prompt":[{"type":"text","text":%q}]}}`, d.session, message)
		first, last = "agent_message_chunk", "stopReason"
	}
	d.until(first)
	defer d.until(last)
	return time.Now()
}

func (d *directCLI) stop() {
	_ = syscall.Kill(-d.cmd.Process.Pid, syscall.SIGKILL)
	_ = d.cmd.Wait()
}

// firstText runs one turn to its end, and returns the time at which its first text came.
func firstText(b *testing.B, c testfleet.Caller, request turn.Request) (first time.Time) {
	_, watcher, err := c.Client.Stream(check.Context(b), request)
	check.Must(b, err)
	defer watcher.Close()
	for first.IsZero() {
		event := check.Value(watcher.Next(check.Context(b)))
		if event.Type == turn.EventDone {
			b.Fatalf("no text came: %s", check.Dump(event))
		}
		if event.Type == turn.EventDelta {
			first = time.Now()
		}
	}
	check.Value(watcher.Wait(check.Context(b)))
	return first
}

func BenchmarkFirstText(b *testing.B) {
	for _, cli := range realcli.All() {
		b.Run(cli.Command, func(b *testing.B) {
			w := speedWorld(b)
			home := w.login("user", w.mock(), cli, "key")
			var cold, warm, followUp, fresh bench.Sample
			// People pause between turns, and so the machine is at rest before each of these.
			measure := func(sample *bench.Sample, rest time.Duration, answer func() time.Time) {
				time.Sleep(rest)
				began := time.Now()
				sample.Latencies = append(sample.Latencies, answer().Sub(began))
			}
			for range 5 {
				var direct *directCLI
				measure(&cold, time.Second/4, func() time.Time {
					direct = startDirect(b, w, cli, home, "")
					return direct.ask()
				})
				direct.stop()
			}
			direct := startDirect(b, w, cli, home, "")
			defer direct.stop()
			direct.ask()
			w.serve(append(home.Env, "TURNPIKE_WORKER_BACKENDS="+cli.Provider)...)
			api, request := w.asOperator(), turn.Request{Conversation: "c", Model: modelOf(cli), Message: "hi"}
			api.Ask(request)
			spareStart := 2 * time.Duration(cold.Millis(0.5)) * time.Millisecond
			time.Sleep(spareStart)
			for range 31 {
				measure(&warm, time.Second/5, direct.ask)
				measure(&followUp, time.Second/5, func() time.Time { return firstText(b, api, request) })
			}
			for request.Conversation = ""; len(fresh.Latencies) < 5; {
				measure(&fresh, spareStart, func() time.Time { return firstText(b, api, request) })
			}
			b.ReportMetric(cold.Millis(0.5), "cold-ms")
			b.ReportMetric(warm.Millis(0.5), "direct-warm-ms")
			b.ReportMetric(followUp.Millis(0.5), "follow-up-ms")
			b.ReportMetric(fresh.Millis(0.5), "new-conversation-ms")
			b.ReportMetric(cold.Millis(0.5)/followUp.Millis(0.5), "cold/follow-up")
			b.ReportMetric(cold.Millis(0.5)/fresh.Millis(0.5), "cold/new")
		})
	}
}
