package integration

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/invite"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

// host runs programs on one host of a test. enter is the command that leads there, and is empty for this one.
type host struct {
	w     *world
	enter []string
}

func (h host) launch(name string, cmd *exec.Cmd) *process {
	if len(h.enter) > 0 {
		cmd.Path, cmd.Args = h.enter[0], slices.Concat(h.enter, cmd.Args)
	}
	return h.w.launch(name, cmd)
}

func (h host) run(args ...string) result {
	return h.launch("turnpike "+args[0], h.w.command("turnpike", nil, args...)).wait()
}

// invite returns a new join line.
func (h host) invite(args ...string) string {
	h.w.t.Helper()
	made := h.run(append([]string{"invite"}, args...)...)
	if !regexp.MustCompile(`^TURNPIKE_JOIN=[\w-]+\n$`).MatchString(made.stdout) {
		h.w.t.Fatalf("invite gave %+v", made)
	}
	return strings.TrimSpace(made.stdout)
}

// join starts a worker that has a home of its own, and no setting but those in env.
func (h host) join(name string, env ...string) *process {
	cmd := h.w.command("worker", nil)
	cmd.Env = append([]string{"HOME=" + h.w.path("home-"+name), "TMPDIR=" + h.w.path("tmp")}, env...)
	return h.launch("worker "+name, cmd)
}

func wantUsageError(t testing.TB, got result, words string) {
	t.Helper()
	if got.code != 2 || got.stdout != "" || !strings.Contains(got.stderr, words) {
		t.Errorf("want a usage error with %q, got %+v", words, got)
	}
}

// joinRestartAndRevoke takes two workers through the life of their invitations. The server listens on listen.
func joinRestartAndRevoke(t *testing.T, server, remote host, listen string, inviteArgs ...string) {
	w := server.w
	w.setEnv("TURNPIKE_NAMESPACE=team", "TURNPIKE_LEASE=5s")
	w.config.Set("auth", object{"tokens": []object{{"token": "${WEB_TOKEN}", "account": "web"}}})
	startServer := func() *process {
		env := []string{"TURNPIKE_NATS_ADDR=" + listen, "WEB_TOKEN=web-secret"}
		return server.launch("dispatcher", w.command("dispatcher", env)).awaitDispatcher()
	}
	ask := func(message string) {
		t.Helper()
		answer := server.run("agent", "--model", "stub-cli/m", "--message", message)
		if answer.code != 0 || !strings.Contains(answer.stdout, message) {
			t.Fatalf("the turn gave %+v", answer)
		}
	}
	config := "TURNPIKE_CONFIG=" + w.path("config.json5")
	wantUsageError(t, server.launch("dispatcher", w.command("dispatcher", nil)).wait(), "WEB_TOKEN is unset")
	service := startServer()
	line := server.invite(append(inviteArgs, "--name", "laptop")...)
	join := check.Value(invite.Parse(line))
	first := remote.join("first", line, config)
	first.logged("worker ready")
	ask("before the restart")
	var status turn.Status
	check.Must(t, json.Unmarshal([]byte(server.run("status", "--json").stdout), &status))
	check.Equal(t, len(status.Warnings), 0)

	service.stop()
	restarted := startServer()
	ask("after the restart")

	second := remote.join("second", server.invite(inviteArgs...), config)
	second.logged("worker ready")
	listed := server.run("invite", "--list").stdout
	if !regexp.MustCompile(join.ID + ".*laptop\n").MatchString(listed) {
		t.Errorf("the list is %q", listed)
	}
	check.Equal(t, server.run("invite", "--revoke", join.ID).code, 0)
	wantUsageError(t, first.wait(), "was revoked")
	wantUsageError(t, remote.join("again", line, config).wait(), "was revoked")
	ask("after the revocation")

	wrong := join
	wrong.Pin[0]++
	wantUsageError(t, remote.join("wrong", "TURNPIKE_JOIN="+wrong.Encode()).wait(), "certificate is not the one")

	seen := listed + service.stderr.String() + restarted.stderr.String() + first.stderr.String() +
		strings.Join(w.stub.Started("before the restart", 1).Env, " ")
	if strings.Contains(seen, join.Secret) || strings.Contains(seen, join.Encode()) {
		t.Error("the secret is in the list, a log or the CLI's environment")
	}
}

func TestInvitedWorkersJoinOutliveARestartAndAreRevoked(t *testing.T) {
	t.Parallel()
	here, address := host{w: newWorld(t)}, freeAddress()
	joinRestartAndRevoke(t, here, here, address, "--address", address)
}

func TestAnInvitedWorkerWithNoConfigRunsABundledBackend(t *testing.T) {
	t.Parallel()
	here, address := host{w: newWorld(t)}, freeAddress()
	w, mock := here.w, here.w.mock()
	w.dispatcher("TURNPIKE_NATS_ADDR="+address, "TURNPIKE_CONFIG=")
	home := w.login("remote", mock, realcli.Codex, "dummy")
	here.join("remote", append(home.Env, here.invite("--address", address))...).logged("worker ready")
	answer := w.asOperator().Ask(turn.Request{Model: modelOf(realcli.Codex), Message: "from afar"})
	if !strings.Contains(answer.Text, "from afar") {
		t.Errorf("the answer is %q", answer.Text)
	}
}

func TestInviteAndJoinSayWhatToChange(t *testing.T) {
	t.Parallel()
	here, address := host{w: newWorld(t)}, freeAddress()
	w := here.w
	inviteWith := func(setting string) result {
		return w.launch("invite", w.command("turnpike", []string{setting}, "invite", "--address", address)).wait()
	}
	wantUsageError(t, w.run("invite"), "start `turnpike serve`")
	service := w.serve("TURNPIKE_NATS_ADDR=" + address)
	wantUsageError(t, w.run("invite"), "TURNPIKE_NATS_ADDR=0.0.0.0:")
	wantUsageError(t, w.run("invite", "--address", "hub.invalid:4222"), "only on loopback")
	wantUsageError(t, w.run("invite", "--address", "hub"), "is not HOST:PORT")
	wantUsageError(t, w.run("invite", "--revoke", ""), "no invitation with that id")
	wantUsageError(t, w.run("invite", "--list", "--revoke", "abcd2345"), "can't be used together")
	wantUsageError(t, inviteWith("TURNPIKE_NATS_URL=nats://"+address), "deploy/nats.conf")
	wantUsageError(t, inviteWith("TURNPIKE_NAMESPACE=other"), "set TURNPIKE_NAMESPACE")
	check.Equal(t, w.run("invite", "--list", "--json").stdout, "")

	var made struct{ ID, Join string }
	check.Must(t, json.Unmarshal([]byte(w.run("invite", "--json", "--address", address).stdout), &made))
	line := "TURNPIKE_JOIN=" + made.Join
	wantUsageError(t, here.join("cut", line[:len(line)-9]).wait(), "cut short")
	for _, name := range []string{"TURNPIKE_NATS_URL", "TURNPIKE_NATS_TOKEN", "TURNPIKE_NAMESPACE"} {
		wantUsageError(t, here.join("torn", line, name+"=other").wait(), name)
	}
	wantUsageError(t, w.launch("serve", w.command("turnpike", []string{line}, "serve")).wait(), "run `worker`")

	service.stop()
	wantUsageError(t, w.run("invite"), "no service runs")
	check.Equal(t, w.run("invite", "--revoke", made.ID).code, 0)
}
