package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// leastPrivilege starts the manual's NATS cluster, and returns how each of its users connects.
func (w *world) leastPrivilege() (urlOf func(user string) string) {
	routes := []string{freeAddress(), freeAddress(), freeAddress()}
	addresses := []string{freeAddress(), freeAddress(), freeAddress()}
	for index, address := range addresses {
		name := fmt.Sprint("nats-", index)
		cmd := exec.Command(program(w.t, "nats-server"), "-c", "../deploy/nats.conf")
		cmd.Env = []string{
			"NODE_NAME=" + name, "NODE_ADDRESS='" + address + "'", "NODE_CLUSTER_ADDRESS='" + routes[index] + "'",
			"NODE_STORE='" + w.path(name) + "'",
		}
		for number, route := range routes {
			cmd.Env = append(cmd.Env, fmt.Sprintf("ROUTE_%d='nats://route:route-secret@%s'", number+1, route))
		}
		for _, user := range []string{"route", "dispatcher", "worker", "operator", "backup", "web"} {
			cmd.Env = append(cmd.Env, strings.ToUpper(user)+"_PASSWORD="+user+"-secret")
		}
		w.launch(name, cmd)
	}
	return func(user string) string {
		prefix := "nats://" + user + ":" + user + "-secret@"
		return prefix + strings.Join(addresses, ","+prefix)
	}
}

func TestLeastPrivilegeConfigServesEveryRoleAndConfinesAFrontend(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.GrantAgent("web")
	urlOf := w.leastPrivilege()
	services := []*process{
		w.dispatcher("TURNPIKE_NATS_URL=" + urlOf("dispatcher")), w.worker("a", "TURNPIKE_NATS_URL="+urlOf("worker")),
	}
	violations := make(chan error, 100)
	connect := func(user, account string, options ...nats.Option) (*nats.Conn, testfleet.Caller) {
		onError := nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { violations <- err })
		conn, err := nats.Connect(urlOf(user), append(options, nats.Timeout(check.Timeout), onError)...)
		check.Must(t, err)
		t.Cleanup(conn.Close)
		api, err := client.New(conn, client.Options{Account: account})
		check.Must(t, err)
		return conn, testfleet.NewCaller(t, api)
	}
	webConn, web := connect("web", "web", nats.CustomInboxPrefix(turn.InboxPrefix("web")))
	_, bank := connect("operator", "bank")
	_, operator := connect("operator", turn.Operator)

	request := turn.Request{Conversation: "same", Key: "same", Model: "stub-cli/m", Message: "the bank's secret"}
	secret := bank.Ask(request)
	request.Message = strings.Repeat("x", 2<<20-20) + "\nown BYTES:1200000"
	own := web.Ask(request)
	run := w.stub.Started("own", 1)
	if run.Prompt != request.Message || run.Resumed || len(own.Text) < 1_200_000 {
		t.Errorf("the frontend's turn shares a session, or lost text: %d bytes in, %d out", len(run.Prompt),
			len(own.Text))
	}
	_, err := web.Client.Get(check.Context(t), secret.ID)
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "no turn")
	_, err = web.Client.Replay(check.Context(t), turn.Replay{ID: secret.ID})
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "no turn")
	_, err = web.Client.List(check.Context(t), turn.Query{Account: "bank"})
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")
	listed := web.Previews(turn.Query{Conversation: "same"})
	if len(listed) != 1 || strings.Contains(listed[0], "secret") {
		t.Errorf("the frontend listed %q", listed)
	}

	denied := func(what string, err error) {
		t.Helper()
		check.Must(t, err)
		select {
		case violation := <-violations:
			if !strings.Contains(violation.Error(), what) {
				t.Errorf("%s: %v", what, violation)
			}
		case <-check.Context(t).Done():
			t.Fatalf("the frontend may use %s", what)
		}
	}
	for _, subject := range []string{
		"turnpike.lane.stub-cli.1", "turnpike.turn." + string(own.ID), "turnpike.api.bank.get",
		"turnpike.api.default.list", "turnpike.api.default.decide", "turnpike.work.any",
		"$JS.API.DIRECT.GET.turnpike_turns",
	} {
		denied(subject, webConn.Publish(subject, []byte("{}")))
	}
	for _, subject := range []string{
		"turnpike.live.bank.>", "turnpike.live.>", "_INBOX.>", "_INBOX_bank.>", "turnpike.inbox.>",
	} {
		_, err := webConn.SubscribeSync(subject)
		denied(subject, err)
	}
	forged := []string{
		"turnpike.lane.stub-cli.1", "turnpike.turn." + string(secret.ID), "turnpike.live." + string(secret.ID),
		"_INBOX_bank.x", "_INBOX_web2.x",
	}
	for _, reply := range forged {
		check.Must(t, webConn.PublishRequest("turnpike.api.web.get", reply, []byte(`{"id":"`+own.ID+`"}`)))
	}
	check.Eventually(t, "every forged reply subject to be ignored", func() bool {
		return strings.Count(services[0].stderr.String(), "not the caller's inbox") == len(forged)
	})

	running := web.Submit(turn.Request{Conversation: "same", Model: "serial-cli/m", Message: "running GATE:never"})
	w.stub.Started("running", 1)
	web.Forget(running.Conversation)
	if bank.Get(secret.ID).Text != secret.Text || len(operator.Status().Workers) != 1 {
		t.Error("the frontend's forget reached the bank, or the worker is gone")
	}

	for example, want := range map[string]string{
		"bot": "echo: by bot\n", "plain-nats": "succeeded: echo: by plain-nats\n",
	} {
		cmd := exec.Command("go", "run", "../examples/"+example, "stub-cli/m", "by "+example)
		cmd.Env = append(os.Environ(), "NATS_URL="+urlOf("web"))
		got, err := cmd.CombinedOutput()
		if string(got) != want {
			t.Errorf("the example %s printed %q: %v", example, got, err)
		}
	}
	for _, service := range services {
		if strings.Contains(strings.ToLower(service.stderr.String()), "permissions violation") {
			t.Errorf("%s lacks a permission", service.name)
		}
	}
}
