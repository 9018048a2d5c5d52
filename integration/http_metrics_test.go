package integration

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestMetricsAndLogsDescribeTurnsWithoutTheirText(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.setEnv("TURNPIKE_LOG_LEVEL=debug")
	token := w.config.GrantToken("webui")
	w.config.GrantAgent("webui")
	w.external()
	dispatcher, worker := w.dispatcher(), w.worker("atlas", "TURNPIKE_METRICS_ADDR=127.0.0.1:0")
	api, frontend := dispatcher.httpAs(testfleet.OperatorToken), dispatcher.httpAs(token)

	const private = "PRIVATE"
	request := turn.Request{Model: "stub-cli/m", Message: private, System: private, Conversation: private}
	frontend.Finish(request)
	frontend.Finish(request)
	request.Message, request.Fallbacks, request.RetrySeconds = "FAIL:busy:"+private, []string{"serial-cli/m"}, new(0)
	failed := frontend.Finish(request)
	frontend.Complete(httpcaller.ChatBody(private, private)).Refused(http.StatusNotFound, private)
	api.Call("POST /v1/lanes/stub-cli/pause", nil).Text(http.StatusOK)
	frontend.Call("POST /v1/turns", request).Turn(http.StatusAccepted)

	var all string
	for source, samples := range map[httpcaller.Caller][]string{
		api: {
			`turnpike_queue_depth{lane="stub-cli"} 1`, `turnpike_turns_running{lane="stub-cli"} 0`,
			`turnpike_workers_ready{lane="serial-cli"} 1`,
			`turnpike_queue_wait_seconds_count{lane="stub-cli"} 3`,
			`turnpike_fallbacks_total{from="stub-cli",to="serial-cli"} 1`,
			`turnpike_turns_total{class="",provider="stub-cli",state="succeeded"} 2`,
			`turnpike_turns_total{class="overloaded",provider="serial-cli",state="failed"} 1`,
		},
		httpcaller.New(t, "http://"+worker.logged("serving metrics").Metrics, ""): {
			`turnpike_attempts_total{outcome="ok",provider="stub-cli"} 2`,
			`turnpike_attempts_total{outcome="overloaded",provider="stub-cli"} 1`,
			`turnpike_first_text_seconds_count{provider="stub-cli"} 3`,
			`turnpike_tokens_total{kind="input",provider="stub-cli"} 6`,
			`turnpike_sessions_total{provider="stub-cli",start="new"} 1`,
			`turnpike_sessions_total{provider="stub-cli",start="resumed"} 1`,
		},
	} {
		for _, sample := range samples {
			check.Eventually(t, sample, func() bool {
				page := source.Call("GET /metrics", nil).Text(http.StatusOK)
				all += page
				return strings.Contains(page, "\n"+sample+"\n")
			})
		}
	}
	manual, err := os.ReadFile("../docs/fleet.md")
	check.Must(t, err)
	for _, name := range regexp.MustCompile(`turnpike_\w+`).FindAllString(string(manual), -1) {
		if !strings.Contains(all, "# TYPE "+name+" ") {
			t.Errorf("no process serves the manual's %s", name)
		}
	}

	worker.prints(`"turn":"` + string(failed.ID))
	for line := range strings.Lines(worker.stderr.String()) {
		if strings.Contains(line, string(failed.ID)) &&
			(!strings.Contains(line, `"worker":"atlas"`) || !strings.Contains(line, `"conversation":"`)) {
			t.Errorf("a line about a turn lacks its conversation or worker: %s", line)
		}
	}
	for line := range strings.Lines(all + dispatcher.stderr.String() + worker.stderr.String()) {
		for _, secret := range []string{private, token, testfleet.OperatorToken, testfleet.NATSToken} {
			if strings.Contains(line, secret) {
				t.Errorf("%q is in %s", secret, line)
			}
		}
	}
}
