package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/internal/testkit/stub"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestRollingUpgradeOfAFleetOnAnExternalServer(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	u.external()
	dispatchers := []*process{u.dispatcher(), u.dispatcher()}
	u.begin()
	for _, old := range dispatchers {
		old.stop()
		u.dispatcher()
		u.goOn()
	}
	u.replaceWorkers()
	u.finish()
}

func TestRollingUpgradeOfAServeAndItsWorkers(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)
	u.setEnv("TURNPIKE_NATS_ADDR=" + freeAddress())
	// It lacks held-cli, or its drain would wait for the turn that is to run right through the upgrade.
	own := []string{"TURNPIKE_WORKER_NAME=hub", "TURNPIKE_WORKER_BACKENDS=stub-cli,serial-cli,once-cli"}
	old := u.serve(own...)
	u.begin()
	old.stop()
	u.serve(own...)
	u.goOn()
	u.replaceWorkers()
	u.finish()
}

// A serve that starts with no turn waiting creates the lanes anew, under the old processes that have joined it.
func TestOldProcessesGoOnWithTheLanesOfAnUpgradedServe(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.programs = earlierPrograms(t)
	program(t, "turnpike") // Building it while the server is down could outlast a lease.
	w.setEnv("TURNPIKE_NATS_ADDR=" + freeAddress())
	const onlyEcho = "TURNPIKE_WORKER_BACKENDS=echo-cli"
	old := w.serve(onlyEcho)
	w.dispatcher()
	w.worker("old")
	api := w.asOperator()
	say := func(conversation, message string) turn.Request {
		return turn.Request{Conversation: conversation, Key: message, Model: "serial-cli/m", Message: message}
	}
	api.Ask(say("c", "before"))
	check.Eventually(t, "the ticket to go", func() bool { return w.streams.Count("turnpike_lanes") == 0 })
	old.stop()
	w.programs = ""
	w.serve(onlyEcho)

	var ids []turn.ID
	for _, conversation := range []string{"c", "d", "e"} {
		request := say(conversation, "after in "+conversation+" LOCK:lane SLEEP:50")
		insist(check.Context(t), func(ctx context.Context) error {
			_, err := api.Client.Submit(ctx, request)
			return err
		})
		ids = append(ids, request.ID(turn.Operator))
	}
	for _, id := range ids {
		check.Equal(t, api.Succeeds(id).Worker, "old")
	}
	w.stub.WantResumed("after in c LOCK:lane SLEEP:50")
	w.stub.WantStarts("after", len(ids))
	check.Equal(t, len(w.stub.Steps("overlap", "")), 0)
	check.Equal(t, w.streams.Get("turnpike_lanes").CachedInfo().Config.PersistMode, natsjs.AsyncPersistMode)
}

// upgrade is a world that begins with the earlier release's programs, and is under load while they are replaced.
type upgrade struct {
	*world
	api     testfleet.Caller
	vendor  *mockapi.Server
	workers map[string]*process

	// chats has the turns of the conversations that make the load, and scripted those of the others.
	chats    [4][]promise
	scripted []promise
	// facts is what the conversation on a real CLI has been told: one more at each stage.
	facts []string

	sent    atomic.Int64
	calm    atomic.Bool
	talking sync.WaitGroup
}

func newUpgrade(t *testing.T) *upgrade {
	u := &upgrade{world: newWorld(t), workers: map[string]*process{}}
	u.programs, u.vendor = earlierPrograms(t), u.mock()
	for _, name := range []string{"turnpike", "dispatcher", "worker"} {
		program(t, name) // Building one in the middle of the upgrade could outlast a lease.
	}
	addConverseBackends(u.config)
	u.config.AddStub("held-cli", nil)
	u.config.AddStub("paused-cli", nil)
	u.setEnv(u.login("user", u.vendor, realcli.Codex, "key").Env...)
	u.setEnv("TURNPIKE_WORKER_BACKENDS=stub-cli,serial-cli,once-cli,held-cli,paused-cli," + realcli.Codex.Provider)
	return u
}

// submit sends a line, which starts with its conversation's name and its number in it, for the checker to follow up.
func (u *upgrade) submit(provider, line string) turn.ID {
	u.t.Helper()
	id := u.api.Submit(turn.Request{Conversation: strings.Fields(line)[0], Model: provider + "/m", Message: line}).ID
	u.scripted = append(u.scripted, promise{id: id, line: line, once: true})
	return id
}

// begin starts the old workers, leaves a conversation in each state that must survive, and starts the load.
// Processes that start after it are of the current build.
func (u *upgrade) begin() {
	for _, name := range []string{"a", "b"} {
		u.workers[name] = u.worker(name)
	}
	u.api = u.asOperator()
	u.api.Succeeds(u.submit("stub-cli", "idle 0"))
	for _, name := range []string{"reset", "forgotten"} {
		u.api.Ask(turn.Request{Conversation: name, Model: "stub-cli/m", Message: name + " 0"})
	}
	u.api.Ask(turn.Request{Conversation: "reset", Model: "stub-cli/m", Message: "/reset"})
	u.api.Forget("forgotten")
	u.api.Pause("paused-cli")
	u.submit("paused-cli", "paused 0")
	u.submit("paused-cli", "paused 1")
	u.submit("held-cli", "running 0 LOCK:held GATE:upgraded")
	u.stub.Started("running 0", 1)
	u.submit("held-cli", "behind 0 LOCK:held")

	for index := range u.chats {
		u.talking.Go(func() {
			more := func() bool { u.sent.Add(1); return !u.calm.Load() }
			random := rand.New(rand.NewPCG(1, uint64(index)))
			u.chats[index] = converse(u.t.Context(), u.api, turn.Operator, fmt.Sprint("c", index), random, more)
		})
	}
	u.t.Cleanup(u.talking.Wait)
	u.goOn()
	u.programs = ""
}

// goOn returns once the present mix of old and new processes has run some turns, one of them on the real CLI.
func (u *upgrade) goOn() {
	u.t.Helper()
	enough := u.sent.Load() + int64(4*len(u.chats))
	fact := fmt.Sprint("fact-", len(u.facts))
	request := turn.Request{Conversation: "real", Key: fact, Model: modelOf(realcli.Codex), Message: fact}
	check.Eventually(u.t, "the fleet to take a turn", func() bool {
		_, err := u.api.Client.Submit(check.Context(u.t), request)
		return err == nil
	})
	got := u.api.Succeeds(request.ID(turn.Operator))
	seen := wantSeen(u.t, u.vendor, fact, u.facts...)
	if got.Session.Resumed != (len(u.facts) > 0) || len(seen.UserTexts) != len(u.facts)+1 {
		u.t.Errorf("%s ran in the session %s, and the model got %q", fact, check.Dump(got.Session), seen.UserTexts)
	}
	u.facts = append(u.facts, fact)
	check.Eventually(u.t, "the load to go on", func() bool { return u.sent.Load() >= enough })
}

// replaceWorkers leaves the worker with the running turn for last, so that a new one must respect an old one's claim.
func (u *upgrade) replaceWorkers() {
	names := []string{"a", "b"}
	if u.stub.Started("running 0", 1).Worker == "a" {
		slices.Reverse(names)
	}
	for index, name := range names {
		if index == len(names)-1 {
			u.stub.WantStarts("behind 0", 0)
			u.stub.Open("upgraded")
		}
		u.workers[name].stop()
		u.worker(name)
		u.goOn()
	}
}

// finish ends the load, takes up the conversations that begin left, and checks every turn.
func (u *upgrade) finish() {
	u.calm.Store(true)
	u.talking.Wait()
	u.stub.WantStarts("paused", 0)
	u.api.Resume("paused-cli")
	for _, name := range []string{"idle", "reset", "forgotten"} {
		u.submit("stub-cli", name+" 1")
	}
	for _, promised := range u.scripted {
		u.api.Succeeds(promised.id)
	}
	u.stub.WantResumed("idle 1")
	u.stub.WantResumed("paused 1")
	for _, line := range []string{"reset 1", "forgotten 1"} {
		check.Equal(u.t, strings.TrimSpace(u.stub.WantNewSession(line)), line)
	}

	promises := slices.Concat(append(u.chats[:], u.scripted)...)
	for _, violation := range u.audit(u.readLog(), promises, nil, 0).violations {
		u.t.Error(violation)
	}
	starts := u.stub.Steps("start", "")
	for _, chat := range u.chats {
		u.wantSessionsKept(chat, starts)
	}
	u.t.Logf("%d turns ran", len(promises))
}

// wantSessionsKept requires that each turn ran in a session that knew of all earlier ones, and that a session was
// given up only because its host was away, as it is for a moment while its worker is replaced.
func (u *upgrade) wantSessionsKept(chat []promise, starts []stub.Step) {
	heard := map[string]string{}
	allowed := []turn.SessionReason{turn.ReasonHostChanged, turn.ReasonProviderChanged}
	for number, promised := range chat {
		index := slices.IndexFunc(starts, func(step stub.Step) bool { return step.Line == promised.line })
		if index < 0 {
			return // The checker has reported it.
		}
		start := starts[index]
		heard[start.Session] += start.Prompt
		for _, earlier := range chat[:number] {
			if !strings.Contains(heard[start.Session], earlier.line) {
				u.t.Fatalf("%q ran in a session that lacks %q", promised.line, earlier.line)
			}
		}
		if number > 0 && !start.Resumed {
			if session := u.api.Get(promised.id).Session; !slices.Contains(allowed, session.Reason) {
				u.t.Errorf("%q began the session %s", promised.line, check.Dump(session))
			}
		}
	}
}
