package integration

import (
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/signals"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestServeDrainsWithItsAPIsUpAndIsNotHeldByAnEventStream(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve("TURNPIKE_HTTP_TOKEN=").prints(w.path("data", "http-token"))
	token, err := os.ReadFile(w.path("data", "http-token"))
	check.Must(t, err)
	w.exits(w.run("pause", "serial-cli"), 0, "Paused serial-cli")
	held := w.asOperator().Submit(turn.Request{Model: "serial-cli/m", Message: "held"})
	request, err := http.NewRequestWithContext(check.Context(t), http.MethodGet,
		serve.url+"/v1/turns/"+string(held.ID)+"/events", nil)
	check.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	events, err := http.DefaultClient.Do(request)
	check.Must(t, err)
	defer events.Body.Close()
	if events.StatusCode != http.StatusOK {
		t.Fatalf("the event stream gave %s", events.Status)
	}

	agent := w.start(stubAgent("running GATE:go")...).prints("echo: ")
	serve.signal(syscall.SIGTERM)
	serve.prints("stopping")
	w.exits(w.run("status"), 0, "paused")
	w.stub.Open("go")
	w.answers(agent.wait(), "echo: running GATE:go")
	_, _ = io.Copy(io.Discard, events.Body)
	ended := w.exits(serve.wait(), 0)
	if strings.Contains(ended.stderr, strings.TrimSpace(string(token))) {
		t.Error("the log holds the operator's token")
	}
	if _, err := os.Stat(w.path("data", "nats-address")); err == nil {
		t.Error("the address file is left")
	}

	w.serve()
	w.exits(w.run("resume", "serial-cli"), 0, "Resumed serial-cli")
	w.answers(w.run("watch", string(held.ID)), "echo: held")
}

func TestASecondSignalCutsTheDrainShort(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	serve := w.serve()
	agent := w.start(stubAgent("long GATE:go", "--json")...)
	run := w.stub.Started("long", 1)
	serve.signal(syscall.SIGTERM)
	serve.prints("stopping")
	time.Sleep(3 * signals.EchoWindow)
	serve.stop()
	if alive(run.PID) {
		t.Error("the CLI outlived serve")
	}
	w.stub.Open("go")
	w.serve()
	w.exits(agent.wait(), 0, "echo: long")
}

func TestProgramsShareOneEmbeddedServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	worker := w.launchWorker("early")
	first := w.dispatcher()
	second := w.dispatcher()
	worker.logged("worker ready")
	w.exits(w.run("serve"), 2, "already serves")
	check.Eventually(t, "both dispatchers to be listed", func() bool {
		return len(w.asOperator().Status().Dispatchers) == 2
	})
	second.stop()

	check.Must(t, os.WriteFile(w.path("broken.json5"), []byte("{agents:"), 0o600))
	broken := []string{"TURNPIKE_CONFIG=" + w.path("broken.json5")}
	w.answers(w.runWith(broken, stubAgent("hi")...), "echo: hi")
	w.exits(w.runWith(broken, "status"), 0, "early", "stub-cli")
	w.exits(w.runWith(broken, "serve"), 2, "broken.json5")
	w.exits(w.runWith([]string{"TURNPIKE_NATS_TOKEN=wrong"}, "status"), 2, "TURNPIKE_NATS_TOKEN")

	address, err := os.ReadFile(w.path("data", "nats-address"))
	check.Must(t, err)
	for setting, busy := range map[string]string{
		"TURNPIKE_HTTP_ADDR": first.url, "TURNPIKE_NATS_ADDR": strings.TrimSpace(string(address)),
	} {
		_, hostAndPort, _ := strings.Cut(busy, "://")
		env := []string{"TURNPIKE_DATA_DIR=" + w.path("other"), setting + "=" + hostAndPort}
		w.exits(w.runWith(env, "serve"), 2, setting)
	}
	for _, name := range []string{"dispatcher", "worker", "turnpike"} {
		w.exits(w.launch(name, w.command(name, nil, "--version")).wait(), 0, name+" ")
		w.exits(w.launch(name, w.command(name, nil, "--bogus")).wait(), 2, "--bogus")
	}
}

func TestCommandsNameAnExternalServerWithoutItsLogin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node := w.external()
	w.setEnv("TURNPIKE_NATS_TOKEN=", "TURNPIKE_NATS_URL=nats://"+testfleet.NATSToken+"@"+node.address)
	serve := w.serve()
	w.answers(w.run(stubAgent("hi")...), "echo: hi")
	up := w.exits(w.run("status"), 0, node.address)
	serve.stop()
	w.exits(w.run("turns"), 1, "no dispatcher")
	node.kill()
	down := w.exits(w.run(stubAgent("hi")...), 1, node.address, "TURNPIKE_NATS_URL")
	badURL := "TURNPIKE_NATS_URL=nats://" + testfleet.NATSToken + "@" + node.address + "x"
	malformed := w.exits(w.runWith([]string{badURL}, "serve"), 2, "TURNPIKE_NATS_URL")
	said := up.stdout + up.stderr + down.stderr + malformed.stderr + serve.stderr.String()
	if strings.Contains(said, testfleet.NATSToken) {
		t.Errorf("the token was printed: %s", said)
	}
}

func TestCommandsWorkWithTheManualsNATSLogins(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	urlOf := w.leastPrivilege()
	login := func(user string) []string { return []string{"TURNPIKE_NATS_URL=" + urlOf(user)} }
	w.dispatcher(login("dispatcher")...)
	w.worker("atlas", login("worker")...)
	w.answers(w.runWith(login("operator"), stubAgent("hi")...), "echo: hi")
	for _, user := range []string{"operator", "web"} {
		w.answers(w.runWith(login(user), stubAgent("hi", "--account", "web")...), "echo: hi")
	}
}
