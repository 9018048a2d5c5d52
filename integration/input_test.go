package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/turnpike/turnpike/turn"
)

func count(text, part string) int { return strings.Count(text, part) }

func TestBodiesUpToTheLimitsWorkThoughNATSCarriesOneMiB(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	api, limits := w.operator(), turn.DefaultLimits()
	message := strings.Repeat("é<\"\n", limits.MessageBytes/5-10) + "big BYTES:1500000"
	got := api.ask(turn.Request{
		Conversation: strings.Repeat("ü.*> \n/", 32), Model: "stub-cli/m", Message: message, System: strings.Repeat("s", limits.SystemBytes),
		Images: []turn.Image{png(3 << 20), png(1 << 20)},
	})
	run := w.started("big", 1)
	if run.Prompt != message || !strings.Contains(run.System, strings.Repeat("s", limits.SystemBytes)) || !slices.Equal(run.Images, []int{3 << 20, 1 << 20}) {
		t.Errorf("the CLI got %d bytes of prompt, %d of system prompt, and images %v", len(run.Prompt), len(run.System), run.Images)
	}
	if got.Text != "echo: big BYTES:1500000"+strings.Repeat("x", 1_500_000) {
		t.Errorf("the answer has %d bytes", len(got.Text))
	}
}

func TestRefusalsNameTheCauseAndStoreNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve("TURNPIKE_MAX_WAITING_TURNS=3", "TURNPIKE_MAX_MESSAGE_BYTES=1000")
	api := w.operator()
	for _, bad := range []struct {
		request turn.Request
		code    turn.Code
		text    string
	}{
		{turn.Request{Model: "stub-cli/m", Message: " \n"}, turn.CodeInvalid, "empty"},
		{turn.Request{Model: "stub-cli/m", Message: "caf\xe9"}, turn.CodeInvalid, "UTF-8"},
		{turn.Request{Model: "stub-cli/m", Message: strings.Repeat("x", 1001)}, turn.CodeTooLarge, "TURNPIKE_MAX_MESSAGE_BYTES"},
		{turn.Request{Model: "stub-cli/m", Message: "x", Conversation: strings.Repeat("x", 257)}, turn.CodeTooLarge, "TURNPIKE_MAX_ID_BYTES"},
		{turn.Request{Model: "stub-cli/m", Images: slices.Repeat([]turn.Image{png(20)}, 9)}, turn.CodeTooLarge, "TURNPIKE_MAX_IMAGES"},
		{turn.Request{Model: "stub-cli/m", Images: []turn.Image{{MimeType: "image/png", Data: []byte("text")}}}, turn.CodeInvalid, "image 1"},
		{turn.Request{Model: "stub-cli/m", Message: "x", Think: "hard"}, turn.CodeInvalid, "xhigh"},
		{turn.Request{Model: "stub-cli/m", Message: "/think hard"}, turn.CodeInvalid, "xhigh"},
		{turn.Request{Model: "stub-cli/m", Message: "x", TimeoutSeconds: 3601}, turn.CodeInvalid, "TURNPIKE_MAX_RUN"},
		{turn.Request{Model: "nope/m", Message: "x"}, turn.CodeUnknownModel, "serial-cli"},
		{turn.Request{Model: "stub-cli/m", Fallbacks: []string{"nope/m"}, Message: "x"}, turn.CodeUnknownModel, "nope"},
	} {
		_, err := api.Submit(within(t), bad.request)
		wantRefusal(t, err, bad.code, bad.text)
	}
	conn := w.connect()
	for body, text := range map[string]string{`{"mesage":"x"}`: "mesage", `[1]`: "must be a JSON object", `{"message":"x"} {}`: "more follows", `{"transfer":"t","chunks":2}`: "chunk 0"} {
		reply, err := conn.RequestWithContext(within(t), "turnpike.api.default.submit", []byte(body))
		must(t, err)
		var refused turn.Refused
		if must(t, json.Unmarshal(reply.Data, &refused)); reply.Header.Get(micro.ErrorCodeHeader) == "" || !strings.Contains(refused.Refusal.Message, text) {
			t.Errorf("%s got %s", body, reply.Data)
		}
	}
	if stored := w.stored("turnpike_turns", "turnpike_objects"); stored != 0 {
		t.Errorf("%d records were stored", stored)
	}

	waiting := turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "x GATE:never"}
	api.submit(waiting)
	w.started("x", 1)
	for range 3 {
		api.submit(waiting)
	}
	_, err := api.Submit(within(t), waiting)
	wantRefusal(t, err, turn.CodeQueueFull, "TURNPIKE_MAX_WAITING_TURNS")
}

func TestTurnThatWaitsTooLongFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.dispatcher("TURNPIKE_MAX_WAIT=1s")
	if got := w.operator().finish(turn.Request{Model: "stub-cli/m", Message: "x"}); got.State != turn.Failed || !strings.Contains(got.Error.Message, "TURNPIKE_MAX_WAIT") {
		t.Errorf("the turn is %s", dump(got))
	}
}

func TestMalformedMessagesAreSetAsideAndBlockNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	dispatcher := w.dispatcher()
	worker := w.worker("a")
	api, conn := w.operator(), w.connect()
	request := func(message string) turn.Request {
		return turn.Request{Conversation: "c", Model: "serial-cli/m", Message: message}
	}
	first := api.ask(request("first"))
	running, waiting := api.submit(request("running GATE:go")).ID, api.submit(request("waiting")).ID
	w.started("running", 1)
	conversation := string(first.ID.Conversation())
	for _, subject := range []string{
		"turnpike.turn.junk", "turnpike.turn." + string(running), "turnpike.turn." + string(waiting), "turnpike.turn." + string(first.ID),
		"turnpike.lane.serial-cli.1", "turnpike.lane.serial-cli.junk", "turnpike.lane.nowhere.1", "turnpike.page.finished", "turnpike.beat.junk",
		"turnpike.live." + string(running), "turnpike.object.junk", "turnpike.notice", "turnpike.heard.junk",
		"turnpike.work." + api.status().Workers[0].ID, "$KV.turnpike_sessions." + conversation, "$KV.turnpike_preludes." + conversation,
		"turnpike.api.default.submit", "turnpike.api.BAD!.get",
	} {
		must(t, conn.Publish(subject, []byte("{junk")))
		must(t, conn.PublishMsg(&nats.Msg{Subject: subject, Header: nats.Header{"Turnpike-Version": {"1"}, "Turnpike-Mark": {"{}"}}, Data: []byte("[]")}))
	}
	dispatcher.logged("setting a record of the log aside")
	w.open("go")
	api.succeeds(running)
	api.succeeds(waiting)
	worker.logged("setting a ticket aside")

	dispatcher.stop()
	w.dispatcher()
	must(t, conn.Publish("$KV.turnpike_sessions."+conversation, []byte("{junk")))
	must(t, conn.Flush())
	if last := api.ask(request("last")); last.Session.ID != first.Session.ID {
		t.Errorf("the session was lost: %s", dump(last))
	}
	if got, want := api.previews(turn.Query{}), []string{"last", "waiting", "running GATE:go", "first"}; !slices.Equal(got, want) {
		t.Errorf("listed %q", got)
	}
}

func TestRecordsOfANewerFormatAreLeftAlone(t *testing.T) {
	t.Parallel()
	w, _, api := fleetWorld(t)
	id := api.submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "upgraded"}).ID
	behind := api.submit(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "behind"}).ID
	eventually(t, "the ticket", func() bool { return w.stored("turnpike_lanes") == 1 })
	for _, subject := range []string{"turnpike.turn." + string(id), "turnpike.lane.stub-cli.999"} {
		_, err := w.jetStream().PublishMsg(within(t), &nats.Msg{Subject: subject, Header: nats.Header{"Turnpike-Version": {"2"}}, Data: []byte("from the future")})
		must(t, err)
	}
	w.worker("a").logged("leaving a turn to a newer worker")
	api.ask(turn.Request{Model: "stub-cli/m", Message: "unrelated"})
	_, err := api.Get(within(t), id)
	wantRefusal(t, err, turn.CodeUnavailable, "upgrade")
	eventually(t, "only the newer turn's tickets to be left", func() bool { return w.stored("turnpike_lanes") == 2 })
	if api.get(behind).State != turn.Queued || len(w.steps("start", "")) != 1 {
		t.Errorf("the stub ran %s", dump(w.steps("start", "")))
	}
}
