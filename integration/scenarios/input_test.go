package scenarios

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestBodiesUpToTheLimitsWorkThoughNATSCarriesOneMiB(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api, limits := f.Operator(), turn.DefaultLimits()
	message := strings.Repeat("é<\"\n", limits.MessageBytes/5-10) + "big BYTES:1500000"
	got := api.Ask(turn.Request{
		Conversation: strings.Repeat("ü.*> \n/", 32), Model: "stub-cli/m", Message: message,
		System: strings.Repeat("s", limits.SystemBytes),
		Images: []turn.Image{testfleet.PNG(3 << 20), testfleet.PNG(1 << 20)},
	})
	run := f.Stub.Started("big", 1)
	if run.Prompt != message || !strings.Contains(run.System, strings.Repeat("s", limits.SystemBytes)) ||
		!slices.Equal(run.Images, []int{3 << 20, 1 << 20}) {
		t.Errorf("the CLI got %d bytes of prompt, %d of system prompt, and images %v", len(run.Prompt), len(run.System),
			run.Images)
	}
	if got.Text != "echo: big BYTES:1500000"+strings.Repeat("x", 1_500_000) {
		t.Errorf("the answer has %d bytes", len(got.Text))
	}
}

func TestRefusalsNameTheCauseAndStoreNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve(func(s *settings.Settings) {
		s.Limits.WaitingTurns = 3
		s.Limits.MessageBytes = 1000
	})
	api := f.Operator()
	for _, bad := range []struct {
		request turn.Request
		code    turn.Code
		text    string
	}{
		{turn.Request{Model: "stub-cli/m", Message: " \n"}, turn.CodeInvalid, "empty"},
		{turn.Request{Model: "stub-cli/m", Message: "caf\xe9"}, turn.CodeInvalid, "UTF-8"},
		{
			turn.Request{Model: "stub-cli/m", Message: strings.Repeat("x", 1001)}, turn.CodeTooLarge,
			"TURNPIKE_MAX_MESSAGE_BYTES",
		},
		{
			turn.Request{Model: "stub-cli/m", Message: "x", Conversation: strings.Repeat("x", 257)}, turn.CodeTooLarge,
			"TURNPIKE_MAX_ID_BYTES",
		},
		{
			turn.Request{Model: "stub-cli/m", Images: slices.Repeat([]turn.Image{testfleet.PNG(20)}, 9)},
			turn.CodeTooLarge, "TURNPIKE_MAX_IMAGES",
		},
		{
			turn.Request{Model: "stub-cli/m", Images: []turn.Image{{MimeType: "image/png", Data: []byte("text")}}},
			turn.CodeInvalid, "image 1",
		},
		{turn.Request{Model: "stub-cli/m", Message: "x", Think: "hard"}, turn.CodeInvalid, "xhigh"},
		{turn.Request{Model: "stub-cli/m", Message: "/think hard"}, turn.CodeInvalid, "xhigh"},
		{turn.Request{Model: "stub-cli/m", Message: "x", TimeoutSeconds: 3601}, turn.CodeInvalid, "TURNPIKE_MAX_RUN"},
		{turn.Request{Model: "nope/m", Message: "x"}, turn.CodeUnknownModel, "serial-cli"},
		{turn.Request{Model: "stub-cli/m", Fallbacks: []string{"nope/m"}, Message: "x"}, turn.CodeUnknownModel, "nope"},
	} {
		_, err := api.Client.Submit(check.Context(t), bad.request)
		testfleet.WantRefusal(t, err, bad.code, bad.text)
	}
	conn := f.Connect()
	for body, text := range map[string]string{
		`{"mesage":"x"}`: "mesage", `[1]`: "must be a JSON object", `{"message":"x"} {}`: "after top-level",
		`{"transfer":"t","chunks":2}`: "chunk 0",
	} {
		reply, err := conn.RequestWithContext(check.Context(t), "turnpike.api.default.submit", []byte(body))
		check.Must(t, err)
		var refused turn.Refused
		check.Must(t, json.Unmarshal(reply.Data, &refused))
		if reply.Header.Get(micro.ErrorCodeHeader) == "" || !strings.Contains(refused.Refusal.Message, text) {
			t.Errorf("%s got %s", body, reply.Data)
		}
	}
	stored := f.Streams.Count("turnpike_turns", "turnpike_objects")
	if stored != 0 {
		t.Errorf("%d records were stored", stored)
	}

	waiting := turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "x GATE:never"}
	api.Submit(waiting)
	f.Stub.Started("x", 1)
	for range 3 {
		api.Submit(waiting)
	}
	_, err := api.Client.Submit(check.Context(t), waiting)
	testfleet.WantRefusal(t, err, turn.CodeQueueFull, "TURNPIKE_MAX_WAITING_TURNS")
}

func TestTurnThatWaitsTooLongFails(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Dispatcher(func(s *settings.Settings) { s.Limits.Wait = time.Second })
	got := f.Operator().Finish(turn.Request{Model: "stub-cli/m", Message: "x"})
	if got.State != turn.Failed || !strings.Contains(got.Error.Message, "TURNPIKE_MAX_WAIT") {
		t.Errorf("the turn is %s", check.Dump(got))
	}
}

func TestMalformedMessagesAreSetAsideAndBlockNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	dispatcher := f.Dispatcher()
	f.Worker("a")
	api, conn := f.Operator(), f.Connect()
	request := func(message string) turn.Request {
		return turn.Request{Conversation: "c", Model: "serial-cli/m", Message: message}
	}
	first := api.Ask(request("first"))
	running, waiting := api.Submit(request("running GATE:go")).ID, api.Submit(request("waiting")).ID
	f.Stub.Started("running", 1)
	conversation := string(first.ID.Conversation())
	for _, subject := range []string{
		"turnpike.turn.junk", "turnpike.turn." + string(running), "turnpike.turn." + string(waiting),
		"turnpike.turn." + string(first.ID),
		"turnpike.lane.serial-cli.1", "turnpike.lane.serial-cli.junk", "turnpike.lane.nowhere.1",
		"turnpike.page.finished", "turnpike.beat.junk",
		"turnpike.live." + string(running), "turnpike.object.junk", "turnpike.notice", "turnpike.heard.junk",
		"turnpike.work." + api.Status().Workers[0].ID, "$KV.turnpike_sessions." + conversation,
		"$KV.turnpike_preludes." + conversation,
		"turnpike.api.default.submit", "turnpike.api.BAD!.get",
	} {
		check.Must(t, conn.Publish(subject, []byte("{junk")))
		header := nats.Header{"Turnpike-Version": {"1"}, "Turnpike-Mark": {"{}"}}
		check.Must(t, conn.PublishMsg(&nats.Msg{Subject: subject, Header: header, Data: []byte("[]")}))
	}
	f.AwaitLog("setting a record of the log aside")
	f.Stub.Open("go")
	api.Succeeds(running)
	api.Succeeds(waiting)
	f.AwaitLog("setting a ticket aside")

	dispatcher.Stop()
	f.Dispatcher()
	check.Must(t, conn.Publish("$KV.turnpike_sessions."+conversation, []byte("{junk")))
	check.Must(t, conn.Flush())
	last := api.Ask(request("last"))
	if last.Session.ID != first.Session.ID {
		t.Errorf("the session was lost: %s", check.Dump(last))
	}
	got, want := api.Previews(turn.Query{}), []string{"last", "waiting", "running GATE:go", "first"}
	if !slices.Equal(got, want) {
		t.Errorf("listed %q", got)
	}
}

func TestRecordsOfANewerFormatAreLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Fleet.Options.Settings = testfleet.Lease(shortLease)
	f.Dispatcher()
	api := f.Operator()
	id := api.Submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "upgraded"}).ID
	behind := api.Submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "behind"}).ID
	check.Eventually(t, "the ticket", func() bool { return f.Streams.Count("turnpike_lanes") == 1 })
	for _, subject := range []string{"turnpike.turn." + string(id), "turnpike.lane.stub-cli.999"} {
		newer := &nats.Msg{Subject: subject, Header: nats.Header{"Turnpike-Version": {"99"}}}
		newer.Data = []byte("from the future")
		check.Value(f.Streams.JetStream().PublishMsg(check.Context(t), newer))
	}
	f.Worker("a")
	f.AwaitLog("leaving a turn to a newer worker")
	api.Ask(turn.Request{Model: "stub-cli/m", Message: "unrelated"})
	_, err := api.Client.Get(check.Context(t), id)
	testfleet.WantRefusal(t, err, turn.CodeUnavailable, "upgrade")
	check.Eventually(t, "only the newer turn's tickets to be left", func() bool {
		return f.Streams.Count("turnpike_lanes") == 2
	})
	if api.Get(behind).State != turn.Queued || len(f.Stub.Steps("start", "")) != 1 {
		t.Errorf("the stub ran %s", check.Dump(f.Stub.Steps("start", "")))
	}
}
