package scenarios

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var mainAgent = object{"agents": []string{"main"}, "mayReadWorkerFiles": true}

func TestARequestIsReadBackAsItWasSent(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	overHTTP, web, ctx := asOperator(t, f.Dispatcher()), f.Caller("web"), check.Context(t)
	var id turn.ID
	for index, sent := range []turn.Request{
		{Message: "/new"},
		{Message: "/think high"},
		{Message: "/think about it", Think: turn.ThinkLow},
		{Message: " /Think HIGH\n/think high " + strings.Repeat("é", 300)},
		{Message: "plain", User: "ann", Priority: turn.PriorityBatch, Fallbacks: []string{}},
		{
			Message: "large", System: "be brief", Images: []turn.Image{testfleet.PNG(1 << 20)},
			History: []turn.Message{{Role: turn.User, Content: "before"}},
		},
	} {
		sent.Model, sent.Key, sent.Conversation = "stub-cli/m", "k", fmt.Sprint(index)
		id = web.Submit(sent).ID
		got, err := web.Client.Request(ctx, id)
		check.Must(t, err)
		reply := overHTTP.Call("GET /v1/turns/"+string(id)+"/request", nil)
		again := httpcaller.Body[turn.Request](reply, http.StatusOK)
		if !reflect.DeepEqual(got, sent) || !reflect.DeepEqual(again, sent) {
			t.Errorf("sent %.400s, got %.400s", check.Dump(sent), check.Dump(got))
		}
	}
	_, err := f.Caller("other").Client.Request(ctx, id)
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "there is no turn")
	web.Forget("5")
	_, err = web.Client.Request(ctx, id)
	testfleet.WantRefusal(t, err, turn.CodeNotFound, "forgotten")
}

func TestConversationsAreListedOnceEachByTheirLastActivity(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("accounts", object{"web": mainAgent, "other": mainAgent})
	overHTTP, web, ctx := asOperator(t, f.Serve()), f.Caller("web"), check.Context(t)
	ask := func(names ...string) {
		for _, name := range names {
			web.Ask(turn.Request{Model: "stub-cli/m", Conversation: name, Message: "hi"})
		}
	}
	f.Operator().Pause("serial-cli")
	ask("a/1", "gone", "b/1", "a/again")
	web.Submit(turn.Request{Model: "serial-cli/m", Conversation: "a/waits", Message: "hi"})
	web.Forget("gone")
	web.Forget("a/again")
	ask("a/again", "a/1")
	f.Caller("other").Ask(turn.Request{Model: "stub-cli/m", Conversation: "a/theirs", Message: "hi"})

	for prefix, want := range map[string]string{
		"": "a/1=2 a/again=1 a/waits=1 b/1=1", "a/": "a/1=2 a/again=1 a/waits=1", "b": "b/1=1", "A": "",
	} {
		for _, limit := range []int{1, 2, 50} {
			var got []string
			query := turn.ConversationQuery{Prefix: prefix, Limit: limit}
			for found, err := range web.Client.AllConversations(ctx, query) {
				check.Must(t, err)
				got = append(got, fmt.Sprintf("%s=%d", found.Name, found.Turns))
			}
			if strings.Join(got, " ") != want {
				t.Errorf("prefix %q, limit %d: got %v, want %s", prefix, limit, got, want)
			}
		}
	}
	_, err := web.Client.Conversations(ctx, turn.ConversationQuery{Account: "other"})
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")
	for parameters, want := range map[string]int{"": 0, "account=other": 1, "account=*&prefix=a/": 4} {
		page := httpcaller.Body[turn.ConversationPage](overHTTP.Call("GET /v1/conversations?"+parameters, nil), 200)
		if len(page.Conversations) != want {
			t.Errorf("?%s gave %s", parameters, check.Dump(page))
		}
	}
	overHTTP.Call("GET /v1/conversations?cursor=x", nil).Refused(http.StatusBadRequest, "cursor")
	overHTTP.Call("GET /v1/conversations?name=x", nil).Refused(http.StatusBadRequest, "prefix")
}

func TestAFailedTurnNamesItsReplay(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	overHTTP, api := asOperator(t, f.Serve()), f.Operator()
	failing := turn.Request{Model: "stub-cli/m", Conversation: "c", Message: "FAIL:no_luck"}
	replayed, left := api.Finish(failing), api.Finish(failing)
	replay := api.Wait(api.Replay(turn.Replay{ID: replayed.ID}).ID)
	// A caller's own turn is no replay, even if it has the key of one.
	api.Ask(turn.Request{Model: "stub-cli/m", Conversation: "c", Message: "hi", Key: "replay of " + string(left.ID)})

	want := map[turn.ID]turn.ID{replayed.ID: replay.ID}
	for _, brief := range []bool{false, true} {
		for listed, err := range api.Client.All(check.Context(t), turn.Query{OmitText: brief}) {
			check.Must(t, err)
			for _, got := range []turn.Turn{listed, api.Get(listed.ID), overHTTP.Get(listed.ID)} {
				if got.ReplayedBy != want[got.ID] {
					t.Errorf("got %s", check.Dump(got))
				}
			}
		}
	}
}

func TestABulkCancelTakesOnlyTheWaitingTurnsThatMatch(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("accounts", object{"web": mainAgent, "other": mainAgent})
	overHTTP, web, ctx := asOperator(t, f.Serve()), f.Caller("web"), check.Context(t)
	submit := func(api testfleet.Caller, message, user string, priority turn.Priority) turn.ID {
		return api.Submit(turn.Request{
			Model: "serial-cli/m", Conversation: "c", Message: message, User: user, Priority: priority,
		}).ID
	}
	running := submit(web, "running GATE:bulk", "ann", turn.PriorityBatch)
	f.Stub.Started("running", 1)
	first, normal := submit(web, "first", "ann", turn.PriorityBatch), submit(web, "normal", "ann", "")
	reset := submit(web, "/reset", "ann", turn.PriorityBatch)
	ofBob, second := submit(web, "bob", "bob", turn.PriorityBatch), submit(web, "second", "ann", turn.PriorityBatch)
	theirs := submit(f.Caller("other"), "theirs", "ann", turn.PriorityBatch)

	query := turn.Query{User: "ann", Priority: turn.PriorityBatch, Limit: 1}
	for _, dryRun := range []bool{true, false} {
		ids, err := web.Client.CancelQueued(ctx, turn.CancelQueued{Query: query, DryRun: dryRun})
		check.Must(t, err)
		if !slices.Equal(ids, []turn.ID{second, first}) {
			t.Errorf("dry run %v: got %v", dryRun, ids)
		}
	}
	query.Model = "serial-cli"
	got := slices.Sorted(slices.Values(web.Previews(query)))
	if !slices.Equal(got, []string{"first", "running GATE:bulk", "second"}) {
		t.Errorf("the filters list %q", got)
	}
	_, err := web.Client.CancelQueued(ctx, turn.CancelQueued{Query: turn.Query{Account: turn.EveryAccount}})
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")
	const path = "POST /v1/queue/cancel"
	overHTTP.Call(path, object{"state": "running"}).Refused(http.StatusBadRequest, "only queued")
	overHTTP.Call(path, object{"priority": "low"}).Refused(http.StatusBadRequest, "normal or batch")
	overHTTP.Call(path+"?user=ann", object{}).Refused(http.StatusBadRequest, "JSON body")
	page := httpcaller.Body[turn.CancelledPage](overHTTP.Call(path, object{"account": "*", "user": "bob"}), 200)
	if !slices.Equal(page.IDs, []turn.ID{ofBob}) {
		t.Errorf("got %v", page)
	}
	f.Stub.Open("bulk")
	for _, spared := range []turn.ID{running, normal, reset, theirs} {
		f.Operator().Succeeds(spared)
	}
}

func TestABulkCancelThatRacesWorkersStopsNoStartedTurn(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Serve()
	api := f.Operator()
	api.Pause("stub-cli")
	var all []turn.ID
	for range 80 {
		all = append(all, api.Submit(turn.Request{Model: "stub-cli/m", Message: "hi"}).ID)
	}
	api.Resume("stub-cli")
	f.Stub.Started("hi", 1)
	cancelled, err := api.Client.CancelQueued(check.Context(t), turn.CancelQueued{})
	check.Must(t, err)
	for _, id := range all {
		got := api.Wait(id)
		neverRan := got.State == turn.Cancelled && len(got.Attempts) == 0
		if neverRan != slices.Contains(cancelled, id) || !neverRan && got.State != turn.Succeeded {
			t.Errorf("got %s", check.Dump(got))
		}
	}
}

func TestUsageIsServedOverBothAPIs(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	overHTTP, web := asOperator(t, f.Serve()), f.Caller("web")
	web.Ask(turn.Request{Model: "stub-cli/m", Message: "hi", User: "ann"})
	f.Caller("other").Ask(turn.Request{Model: "stub-cli/m", Message: "hi", User: "bob"})

	own, err := web.Client.Usage(check.Context(t), turn.UsageQuery{By: []turn.UsageKey{turn.ByUser}})
	check.Must(t, err)
	if len(own.Rows) != 1 || own.Rows[0].User != "ann" || own.Rows[0].Turns != 1 {
		t.Errorf("got %s", check.Dump(own))
	}
	for parameters, want := range map[string]int{
		"": 2, "by=model": 1, "by=model,user&since=2020-01-01": 2, "since=2100-01-01T00:00:00Z": 0,
	} {
		report := httpcaller.Body[turn.UsageReport](overHTTP.Call("GET /v1/usage?"+parameters, nil), http.StatusOK)
		if len(report.Rows) != want {
			t.Errorf("?%s gave %s", parameters, check.Dump(report))
		}
	}
	overHTTP.Call("GET /v1/usage?by=colour", nil).Refused(http.StatusBadRequest, "colour")
	overHTTP.Call("GET /v1/usage?since=monday", nil).Refused(http.StatusBadRequest, "since")
}
