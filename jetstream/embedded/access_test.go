package embedded

import (
	"bufio"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/datadir"
	"github.com/turnpike/turnpike/internal/invite"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func startWithInvitation(t *testing.T) (*Server, invite.Book, invite.Join) {
	t.Helper()
	book := invite.Book{Folder: datadir.Folder(t.TempDir()), Namespace: "team"}
	options := freeOptions(t)
	options.Access.Invitations, options.Access.Namespace = book, book.Namespace
	started := start(t, options)
	_, join, err := book.Add("", strings.TrimPrefix(started.URL(), "nats://"))
	check.Must(t, err)
	return started, book, join
}

func connectInvited(join invite.Join, more ...nats.Option) (*nats.Conn, error) {
	patient := []nats.Option{nats.Timeout(check.Timeout), nats.NoReconnect()}
	return nats.Connect(join.URL(), slices.Concat(join.Options(), patient, more)...)
}

func TestAnInvitedWorkerHasTheRightsOfTheClusterConfigsWorker(t *testing.T) {
	for _, name := range []string{"NODE_NAME", "NODE_STORE"} {
		t.Setenv(name, "node")
	}
	for _, name := range []string{"NODE_ADDRESS", "NODE_CLUSTER_ADDRESS"} {
		t.Setenv(name, "'127.0.0.1:1'")
	}
	for _, name := range []string{"ROUTE_1", "ROUTE_2", "ROUTE_3"} {
		t.Setenv(name, "'nats://127.0.0.1:1'")
	}
	for _, user := range []string{"ROUTE", "DISPATCHER", "WORKER", "OPERATOR", "WEB", "BACKUP"} {
		t.Setenv(user+"_PASSWORD", "secret")
	}
	users := must(server.ProcessConfigFile("../../deploy/nats.conf"))(t).Users
	isWorker := func(user *server.User) bool { return user.Username == "worker" }
	want := users[slices.IndexFunc(users, isWorker)].Permissions
	got := workerRights("turnpike")
	check.Equal(t, got.Publish, want.Publish)
	check.Equal(t, got.Subscribe, want.Subscribe)
	check.Equal(t, got.Response, want.Response)
}

func TestAnInvitedWorkerCannotCallTheAPIOrHarmAStream(t *testing.T) {
	t.Parallel()
	started, _, join := startWithInvitation(t)
	config := natsjs.StreamConfig{Name: "team_turns", Subjects: []string{"team.turn.>"}}
	stream := must(openJetStream(t, started).CreateStream(t.Context(), config))(t)
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn := must(connectInvited(join, nats.CustomInboxPrefix("team.inbox"), quiet))(t)
	defer conn.Close()
	must(conn.Request("team.turn.1", []byte("kept"), check.Timeout))(t)

	for _, subject := range []string{
		"team.api.default.list", "team.api.default.forget", "team.lane.stub.1", "turnpike.turn.1",
		"$JS.API.STREAM.DELETE.team_turns", "$JS.API.STREAM.PURGE.team_turns", "$JS.API.STREAM.UPDATE.team_turns",
		"$JS.API.STREAM.MSG.DELETE.team_turns", "$JS.API.STREAM.CREATE.mine",
	} {
		check.Must(t, errors.Join(conn.PublishRequest(subject, conn.NewInbox(), nil), conn.Flush()))
		check.Mentions(t, conn.LastError(), "Permissions Violation", subject)
	}
	for _, subject := range []string{"team.api.>", "_INBOX.>", ">"} {
		must(conn.SubscribeSync(subject))(t)
		check.Must(t, conn.Flush())
		check.Mentions(t, conn.LastError(), "Permissions Violation", `"`+subject+`"`)
	}
	check.Equal(t, must(stream.Info(t.Context()))(t).State.Msgs, 1)
}

func TestAnInvitationNeedsTLSThePinAndItsSecret(t *testing.T) {
	t.Parallel()
	started, _, join := startWithInvitation(t)
	for _, login := range []nats.Option{nats.UserInfo(join.ID, join.Secret), nats.Token(join.Secret)} {
		_, err := nats.Connect(started.URL(), login, nats.Timeout(check.Timeout))
		check.Mentions(t, err, "Authorization Violation")
	}
	wrongPin, wrongSecret := join, join
	wrongPin.Pin[0]++
	wrongSecret.Secret += "A"
	if _, err := connectInvited(wrongPin); !errors.Is(err, invite.ErrWrongCertificate) {
		t.Errorf("with another pin: %v", err)
	}
	if _, err := connectInvited(wrongSecret); !errors.Is(err, invite.ErrRevoked) {
		t.Errorf("with another secret: %v", err)
	}
	must(nats.Connect(started.URL(), nats.Token("secret"), nats.Timeout(check.Timeout)))(t).Close()
}

func TestRevokingCutsOffOnlyThatInvitationsWorkers(t *testing.T) {
	t.Parallel()
	_, book, join := startWithInvitation(t)
	_, other, err := book.Add("", join.Address)
	check.Must(t, err)
	revoked := must(connectInvited(join, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))(t)
	kept := must(connectInvited(other))(t)
	defer kept.Close()
	check.Must(t, book.Revoke(join.ID))
	check.Eventually(t, "the worker to be cut off", revoked.IsClosed)
	check.Must(t, kept.Flush())
	if _, err := connectInvited(join); !errors.Is(err, invite.ErrRevoked) {
		t.Errorf("connecting again: %v", err)
	}
}

func TestTheServerDoesNotAdvertiseTLSToClientsWithTheToken(t *testing.T) {
	t.Parallel()
	_, _, join := startWithInvitation(t)
	conn := must(net.Dial("tcp", join.Address))(t)
	defer conn.Close()
	greeting := must(bufio.NewReader(conn).ReadString('\n'))(t)
	if strings.Contains(greeting, "tls_") {
		t.Errorf("the greeting is %s", greeting)
	}
}
