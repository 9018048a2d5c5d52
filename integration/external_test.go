package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// customNATS starts a server whose config has only its address and the given text, in which STORE stands for a folder.
func (w *world) customNATS(name, text string) *natsNode {
	w.t.Helper()
	node := &natsNode{world: w, name: name, address: freeAddress()}
	node.configure(text)
	node.start()
	return node
}

func (n *natsNode) configure(text string) {
	text = strings.ReplaceAll(text, "STORE", strconv.Quote(n.world.path(n.name)))
	check.Write(n.world.t, n.world.dir, n.name+".conf",
		fmt.Sprintf("server_name: %s\nlisten: %q\n%s\n", n.name, n.address, text))
}

// url returns the node's address with a login whose password is "secret".
func (n *natsNode) url(user string) string { return "nats://" + user + ":secret@" + n.address }

const plainJetStream = "jetstream { store_dir: STORE }\n"

// withAccount returns the config of a server with JetStream and one account, whose user is "u".
func withAccount(account, user string) string {
	return fmt.Sprintf("%saccounts { A { %s\nusers: [{ user: u, password: secret\n%s }] } }",
		plainJetStream, account, user)
}

// withVersion returns the address of a proxy that makes a server announce another version.
func (w *world) withVersion(address, version string) string {
	listener := check.Value(net.Listen("tcp", "127.0.0.1:0"))
	w.t.Cleanup(func() { listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(upstream, client)
			upstream.Close()
		}()
		for lines := bufio.NewReader(upstream); err == nil; {
			var line string
			line, err = lines.ReadString('\n')
			_, _ = io.WriteString(client, strings.Replace(line, `"`+server.VERSION+`"`, `"`+version+`"`, 1))
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String()
}

// wantRefused requires the services and doctor to end as for a bad setting, with the remedy.
func (w *world) wantRefused(remedy string, byWorker bool) {
	w.t.Helper()
	programs := []*process{w.start("serve"), w.launch("dispatcher", w.command("dispatcher", nil)), w.start("doctor")}
	if byWorker {
		programs = append(programs, w.launchWorker("a"))
	}
	for _, started := range programs {
		ended := w.exits(started.wait(), 2, remedy)
		if strings.Contains(ended.stdout+ended.stderr, ":secret") {
			w.t.Errorf("%s shows the password", started.name)
		}
	}
}

func TestUnsuitableNATSIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	const enabled = "jetstream: enabled"
	limited := func(limits string) string { return withAccount("jetstream { "+limits+" }", "") }
	denying := func(rule string) string { return withAccount(enabled, "permissions { "+rule+" }") }
	for _, test := range []struct {
		name, config, env, remedy string
		// byWorker says that a worker can tell too. Otherwise it waits for a dispatcher.
		byWorker bool
	}{
		{"no JetStream", "", "", "-js", true},
		{"no JetStream for the account", withAccount("", ""), "", "jetstream: enabled", true},
		{"no memory", "jetstream { store_dir: STORE, max_memory_store: 0 }", "", "max_memory_store", false},
		{"no memory for the account", limited("max_mem: 1MB"), "", "max_mem", false},
		{"small payload", plainJetStream + "max_payload: 64KB", "", "max_payload to 1MB", true},
		{"few streams", limited("max_streams: 10"), "", "max_streams", false},
		{"few consumers", limited("max_consumers: 2"), "", "max_consumers", false},
		{"little storage", limited("max_file: 1MB"), "", "max_file", false},
		{"replicas on one server", plainJetStream, "TURNPIKE_REPLICAS=3", "TURNPIKE_REPLICAS", false},
		{"no publishing", denying(`publish { deny: "turnpike.object.>" }`), "", "publish to turnpike.object.", true},
		{"no subscribing", denying(`subscribe { deny: "turnpike.heard.*" }`), "", "subscribe to turnpike.heard.", true},
		{"no new streams", denying(`publish { deny: "$JS.API.STREAM.CREATE.*" }`), "", "$JS.API.STREAM.CREATE.", false},
		{"wrong login", plainJetStream + "authorization { user: u, password: other }", "", "refused the login", true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.setEnv("TURNPIKE_NATS_URL=" + w.customNATS("nats", test.config).url("u"))
			w.setEnv(strings.Fields(test.env)...)
			w.wantRefused(test.remedy, test.byWorker)
		})
	}
	t.Run("old version", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.setEnv("TURNPIKE_NATS_URL=" + w.withVersion(w.customNATS("nats", plainJetStream).address, "2.9.10"))
		w.wantRefused("version 2.9.10, and Turnpike needs 2.11", true)
	})
	t.Run("TLS", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.setEnv("TURNPIKE_NATS_URL=tls://" + w.customNATS("nats-plain", plainJetStream).address)
		w.wantRefused("TLS with NATS failed", true)
		certificate, key := w.writeCertificate()
		tls := fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 30 }", certificate, key)
		w.setEnv("TURNPIKE_NATS_URL=" + w.customNATS("nats-tls", plainJetStream+tls).address)
		w.wantRefused("TURNPIKE_NATS_CA", true)
	})
}

func TestNATSThatIsDownIsWaitedForOutLoud(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node := w.external()
	node.kill()
	dispatcher, worker := w.launch("dispatcher", w.command("dispatcher", nil)), w.launchWorker("a")
	dispatcher.logged("waiting for NATS with JetStream")
	worker.logged("waiting for NATS and a dispatcher")
	w.exits(w.run("doctor"), 1, "unreachable")
	node.start()
	dispatcher.logged("ready")
	worker.logged("working again")
	w.exits(w.run("doctor"), 0, "1 dispatcher and 1 worker")

	check.Must(t, w.streams.JetStream().DeleteStream(check.Context(t), "turnpike_beats"))
	worker.logged("a call to NATS keeps failing; trying until it works")
}

func TestAccountThatRequiresSizesRefusesNewTurnsBeforeAcceptedOnesLackRoom(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"limit of the account": withAccount("jetstream { max_bytes_required: true, max_file: 64MB }", ""),
		"limit of a stream":    withAccount("jetstream { max_bytes_required: true, disk_max_stream_bytes: 20MB }", ""),
		"limit of the server": strings.Replace(withAccount("jetstream { max_bytes_required: true }", ""),
			"STORE", "STORE, max_file_store: 70MB", 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.natsURL = w.customNATS("nats", config+"\nno_auth_user: u").url("u")
			w.setEnv("TURNPIKE_NATS_URL=" + w.natsURL)
			w.dispatcher().stop()
			w.serve()
			api := w.asOperator()
			accepted := api.Submit(turn.Request{Model: "stub-cli/m", Message: "held GATE:full BYTES:600000"})
			w.stub.Started("held", 1)

			objects, streams := w.streams.Get("turnpike_objects").CachedInfo().Config, w.streams.JetStream()
			filler := make([]byte, 500_000)
			for range objects.MaxBytes * 85 / 100 / int64(len(filler)) {
				check.Value(streams.Publish(check.Context(t), "turnpike.object.a.b.c", filler))
			}
			check.Eventually(t, "new turns to be refused", func() bool {
				_, err := api.Client.Submit(check.Context(t), turn.Request{Model: "stub-cli/m", Message: "more"})
				return err != nil && turn.AsRefusal(err).Code == turn.CodeStoreFull
			})
			w.stub.Open("full")
			api.Succeeds(accepted.ID)
		})
	}
}

func TestSingleLeafNodeWorks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	hub := freeAddress()
	w.customNATS("nats-hub", fmt.Sprintf("leafnodes { listen: %q }", hub))
	leaf := w.customNATS("nats-leaf", fmt.Sprintf(
		"jetstream { store_dir: STORE, domain: edge }\nleafnodes { remotes: [{ url: \"nats://%s\" }] }", hub))
	w.setEnv("TURNPIKE_NATS_URL=" + leaf.address)
	w.dispatcher().stop()
	w.serve()
	w.exits(w.run("agent", "--model", "stub-cli/m", "--message", "hi"), 0, "echo: hi")
	w.exits(w.run("doctor"), 0)
}

func TestReplicasRiseUnderARunningWorkerButNotPastTheNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cluster()
	first := w.dispatcher("TURNPIKE_REPLICAS=1")
	tooMany := w.launch("dispatcher",
		w.command("dispatcher", []string{"TURNPIKE_REPLICAS=5", "TURNPIKE_NAMESPACE=other"}))
	w.worker("a")
	api := w.asOperator()
	api.Ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "before"})
	running := api.Submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "during GATE:raised"})
	w.stub.Started("during", 1)
	first.stop()

	// Earlier releases made this stream in a mode that cannot be replicated.
	ctx, streams := check.Context(t), w.streams.JetStream()
	hints := w.streams.Get("turnpike_hints").CachedInfo().Config
	hints.PersistMode = natsjs.AsyncPersistMode
	check.Must(t, streams.DeleteStream(ctx, hints.Name))
	check.Value(streams.CreateStream(ctx, hints))

	w.dispatcher("TURNPIKE_REPLICAS=3")
	w.stub.Open("raised")
	api.Succeeds(running.ID)
	api.Ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "after"})
	w.stub.WantStarts("during", 1)
	w.stub.WantResumed("after")
	for stream := range streams.ListStreams(check.Context(t)).Info() {
		if stream.Config.Replicas != 3 {
			t.Errorf("%s has %d replicas", stream.Config.Name, stream.Config.Replicas)
		}
	}
	check.Eventually(t, "the lane to have three replicas", func() bool {
		lane, err := streams.Consumer(check.Context(t), "turnpike_lanes", "stub-cli")
		return err == nil && len(lane.CachedInfo().Cluster.Replicas) == 2
	})
	w.exits(tooMany.wait(), 2, "lower TURNPIKE_REPLICAS")
}

func TestWorkersLoginServesDoctorAndEndsTheWorkerWhenRevoked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, users, _ := strings.Cut(string(check.Value(os.ReadFile("../deploy/nats.conf"))), "\nauthorization {")
	users = regexp.MustCompile(`\$[A-Z]+_PASSWORD`).ReplaceAllString(users, "secret")
	config := plainJetStream + "authorization {" + users
	node := w.customNATS("nats", config)
	as := func(user string) []string { return []string{"TURNPIKE_NATS_URL=" + node.url(user)} }
	w.exits(w.runWith(as("worker"), "doctor"), 1, "no dispatcher has served")
	w.dispatcher(as("dispatcher")...)
	worker := w.worker("a", as("worker")...)
	w.exits(w.runWith(as("worker"), "doctor"), 0, "what a worker needs", "not open to a worker's login")
	w.exits(w.runWith(as("dispatcher"), "doctor"), 0, "what a dispatcher needs")
	w.exits(w.runWith(as("operator"), "doctor"), 0, "1 dispatcher and 1 worker")
	for _, command := range [][]string{{"status"}, {"turns", "--account", "web"}, {"agent", "--message", "hi"}} {
		w.exits(w.runWith(as("worker"), command...), 2, "needs an operator's")
	}

	w.exits(w.runWith(as("operator"), "agent", "--detach", "--model", "stub-cli/m", "--message", "held GATE:never"), 0)
	cli := w.stub.Started("held", 1)
	node.configure(strings.Replace(config, "user: worker", "user: other", 1))
	node.signal(syscall.SIGHUP)
	w.exits(worker.wait(), 2, "refused the login")
	check.Eventually(t, "the worker's CLI to end", func() bool { return !alive(cli.PID) })
}

func TestInvitationServesDoctorUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	var invitation struct{ ID, Join string }
	address := check.Value(settings.Settings{DataDir: w.path("data")}.EmbeddedAddress())
	made := w.exits(w.run("invite", "--json", "--address", address), 0)
	check.Must(t, json.Unmarshal([]byte(made.stdout), &invitation))
	invited := []string{"TURNPIKE_JOIN=" + invitation.Join, "TURNPIKE_DATA_DIR=" + w.path("invited")}
	worker := w.worker("a", invited...)
	w.exits(w.runWith(invited, "doctor"), 0, "what a worker needs", "not open to a worker's login")
	w.exits(w.runWith(invited, "status"), 2, "needs an operator's")
	w.exits(w.run("invite", "--revoke", invitation.ID), 0)
	w.exits(worker.wait(), 2, "revoked")
	w.exits(w.runWith(invited, "doctor"), 2, "revoked")
}
