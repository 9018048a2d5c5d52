package integration

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestHTTPShowsAndSteersTheFleet(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nats := w.external()
	api := w.serve().httpAs(testfleet.OperatorToken)

	lane := httpcaller.Body[turn.LaneStatus](api.Call("POST /v1/lanes/stub-cli/pause", nil), http.StatusOK)
	if !lane.Paused {
		t.Fatalf("got %s", check.Dump(lane))
	}
	check.Eventually(t, "the status to show the pause and the worker", func() bool {
		status := httpcaller.Body[turn.Status](api.Call("GET /v1/status", nil), http.StatusOK)
		return len(status.Workers) == 1 &&
			slices.ContainsFunc(status.Lanes, func(lane turn.LaneStatus) bool { return lane.Paused })
	})
	waiting := api.Submit(turn.Request{Model: "stub-cli/m", Message: "hi"})
	event := api.Watch(waiting.ID).Event()
	if event.Type != turn.EventStatus || !strings.Contains(event.Text, "paused") {
		t.Errorf("got %s", check.Dump(event))
	}
	httpcaller.Body[turn.LaneStatus](api.Call("POST /v1/lanes/stub-cli/resume", nil), http.StatusOK)
	api.Wait(waiting.ID)

	metrics := api.Call("GET /metrics", nil).Text(http.StatusOK)
	if !strings.Contains(metrics, "\nturnpike_") {
		t.Errorf("got the metrics %.300s", metrics)
	}
	file, _ := os.ReadFile("../internal/httpapi/openapi.yaml")
	if api.Call("GET /openapi.yaml", nil).Text(http.StatusOK) != string(file) {
		t.Error("another OpenAPI file is served")
	}

	nats.kill()
	check.Eventually(t, "readiness to end", func() bool {
		return api.Call("GET /readyz", nil).StatusCode != http.StatusOK
	})
	api.Call("GET /readyz", nil).Refused(http.StatusServiceUnavailable, "NATS")
	api.Complete(httpcaller.ChatBody("stub-cli/m", "hi")).Refused(http.StatusServiceUnavailable, "NATS")
	api.Call("GET /healthz", nil).Text(http.StatusOK)
}

func TestHTTPExamplesOfTheManualRun(t *testing.T) {
	t.Parallel()
	server := newWorld(t).serve()
	for page, wanted := range map[string][]string{
		"http.md":      {`"state":"succeeded"`, "event: done", `"more":false`, `"preview":"(forget)"`},
		"frontends.md": {`"finish_reason":"stop"`, "data: [DONE]"},
		"chat-apis.md": {"event: response.completed", `"stop_reason":"end_turn"`},
	} {
		text, err := os.ReadFile("../docs/" + page)
		check.Must(t, err)
		var script string
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			script += block[1]
		}
		shell := exec.CommandContext(check.Context(t), "sh", "-ec", script)
		shell.Env = []string{"PATH=" + os.Getenv("PATH"), "URL=" + server.url, "TOKEN=" + testfleet.OperatorToken}
		printed, err := shell.CombinedOutput()
		missing := func(text string) bool { return !strings.Contains(string(printed), text) }
		if err != nil || slices.ContainsFunc(wanted, missing) {
			t.Errorf("the examples of %s ended with %v, and printed:\n%s", page, err, printed)
		}
	}
}

func TestEventsResumeOnAnotherDispatcher(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	first, second := w.dispatcher(), w.dispatcher()
	w.worker("a")

	request := turn.Request{Model: "stub-cli/m", Message: "GATE:resume DELTAS:20:5"}
	id := first.httpAs(testfleet.OperatorToken).Submit(request).ID
	before, last := first.httpAs(testfleet.OperatorToken).Watch(id).Deltas(func(text string) bool { return text != "" })
	first.kill()
	w.stub.Open("resume")

	resumed := second.httpAs(testfleet.OperatorToken).Watch(id, "Last-Event-ID", last.Cursor.String())
	after, done := resumed.Deltas(nil)
	want := "echo: GATE:resume DELTAS:20:5" + strings.Repeat(" .", 20)
	if before+after != want || done.Turn.Text != want {
		t.Errorf("read %q and then %q, and the turn is %s", before, after, check.Dump(done.Turn))
	}
	more := resumed.Frame()
	if more != nil {
		t.Errorf("%v follows the done event", more)
	}
}
