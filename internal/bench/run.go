package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

// Conversations is how many conversations run at once while throughput is measured.
const Conversations = 16

// Report is one run's figures.
type Report struct {
	// Paths starts with the baseline, which spawns the stub CLI without Turnpike.
	Paths       []Path  `json:"paths"`
	ReadyMillis float64 `json:"serveReadyMs"`
	IdleMB      float64 `json:"serveIdleMB,omitempty"`
	// AgentMillis is the median of `turnpike agent` with nothing else running.
	AgentMillis float64 `json:"agentMs"`
}

// Path is one way of getting the stub's answer.
type Path struct {
	Name string `json:"name"`
	// P50 and P99 are latencies with one call at a time. Rate is the throughput with Conversations calls at once.
	P50  float64 `json:"p50Ms"`
	P99  float64 `json:"p99Ms"`
	Rate float64 `json:"turnsPerSecond"`
}

// Run measures the turnpike binary at program, with a temporary store under parent. Each load lasts for length.
func Run(ctx context.Context, program, parent string, length time.Duration) (report Report, err error) {
	folder, err := os.MkdirTemp(parent, "bench-")
	if err != nil {
		return report, err
	}
	defer os.RemoveAll(folder)
	target, err := newInstance(program, folder)
	if err != nil {
		return report, err
	}
	agent, err := Load(ctx, 1, length/2, func(ctx context.Context, _ int) error {
		return wantAnswer(target.command(ctx, "agent", "--model", stubModel, "--message", "hi").CombinedOutput())
	})
	if err != nil {
		return report, err
	}
	ready, err := target.start(ctx)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, target.stop()) }()
	report.AgentMillis = agent.Millis(0.5)
	report.ReadyMillis = ready.Seconds() * 1000
	time.Sleep(length / 2)
	report.IdleMB, _ = ResidentMB(target.serve.Process.Pid) // A slim container has no ps.
	report.Paths, err = target.measurePaths(ctx, length)
	return report, err
}

func (in *instance) measurePaths(ctx context.Context, length time.Duration) (paths []Path, _ error) {
	url, options, err := settings.Settings{DataDir: in.folder}.NATS()
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(url, options...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	api, err := client.New(conn, client.Options{})
	if err != nil {
		return nil, err
	}
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: Conversations}}
	defer web.CloseIdleConnections()
	for _, way := range []struct {
		name string
		call func(ctx context.Context, caller int) error
	}{
		{"bare spawn", func(ctx context.Context, _ int) error {
			return wantAnswer(exec.CommandContext(ctx, stubCommand, stubOutput).Output())
		}},
		{"NATS, Go client", func(ctx context.Context, caller int) error {
			request := turn.Request{Conversation: fmt.Sprint("nats-", caller), Model: stubModel, Message: "hi"}
			done, err := api.Ask(ctx, request)
			return wantAnswer(fmt.Append(nil, done.Text, done.Error), err)
		}},
		{"HTTP /v1/turns", func(ctx context.Context, caller int) error {
			const body = `{"conversation":"http-%d","model":%q,"message":"hi"}`
			return in.post(ctx, web, "/v1/turns?wait=true", fmt.Appendf(nil, body, caller, stubModel))
		}},
		{"HTTP /v1/chat/completions", func(ctx context.Context, caller int) error {
			const body = `{"user":"%d","model":%q,"messages":[{"role":"user","content":"hi"}]}`
			return in.post(ctx, web, "/v1/chat/completions", fmt.Appendf(nil, body, caller, stubModel))
		}},
	} {
		alone, err := Load(ctx, 1, length, way.call)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", way.name, err)
		}
		together, err := Load(ctx, Conversations, length, way.call)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", way.name, err)
		}
		paths = append(paths, Path{
			Name: way.name, P50: alone.Millis(0.5), P99: alone.Millis(0.99), Rate: together.Rate(),
		})
	}
	return paths, nil
}

func (in *instance) post(ctx context.Context, web *http.Client, path string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, in.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+in.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return wantAnswer(io.ReadAll(response.Body))
}

// wantAnswer returns an error unless the output holds the stub's answer, so that a quick failure is not counted as a
// quick turn.
func wantAnswer(output []byte, err error) error {
	if err != nil || !bytes.Contains(output, []byte(stubAnswer)) {
		return errors.Join(fmt.Errorf("no answer in %.300q", output), err)
	}
	return nil
}
