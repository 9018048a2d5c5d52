package scenarios

import (
	"fmt"
	"slices"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestListingsPageFilterAndSurviveTheLossOfTheIndex(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	dispatcher := f.Dispatcher()
	f.Worker("a")
	operator, web := f.Operator(), f.Caller("web")
	var all, failed, ofWeb, ofOdd []string
	var botCursor string
	for index := range 12 {
		api, message := operator, fmt.Sprint("turn ", index)
		if index%3 == 0 {
			message += " FAIL:no_luck"
			failed = slices.Insert(failed, 0, message)
		}
		if index%4 == 0 {
			api, ofWeb = web, slices.Insert(ofWeb, 0, message)
		}
		if index%2 == 1 {
			ofOdd = slices.Insert(ofOdd, 0, message)
		}
		all = slices.Insert(all, 0, message)
		api.Finish(turn.Request{Conversation: fmt.Sprint(index % 2), Model: "stub-cli/m", Message: message})
		if index%3 == 2 && index < 9 {
			pages := uint64(index/3 + 1)
			check.Eventually(t, "a page of the index", func() bool {
				return f.Streams.Get("turnpike_pages").CachedInfo().State.Msgs >= pages
			})
		}
		if index == 4 {
			page, err := web.Client.List(check.Context(t), turn.Query{Forward: true})
			check.Must(t, err)
			botCursor = page.Next
		}
	}
	operator.Submit(turn.Request{Model: "serial-cli/m", Message: "running GATE:never"})
	f.Stub.Started("running", 1)
	operator.Submit(turn.Request{Model: "serial-cli/m", Message: "queued"})
	all = slices.Insert(all, 0, "queued", "running GATE:never")

	wantListings := func() {
		t.Helper()
		for _, listing := range []struct {
			api   testfleet.Caller
			query turn.Query
			want  []string
		}{
			{operator, turn.Query{Account: turn.EveryAccount, Limit: 1}, all},
			{operator, turn.Query{Account: turn.EveryAccount, Limit: 5}, all},
			{
				operator,
				turn.Query{Account: turn.EveryAccount, State: turn.Failed, Class: turn.ClassUnknown, Limit: 3}, failed,
			},
			{operator, turn.Query{Account: turn.EveryAccount, Class: turn.ClassAuth}, nil},
			{operator, turn.Query{Account: turn.EveryAccount, Conversation: "1", Limit: 4}, ofOdd},
			{operator, turn.Query{State: turn.Queued}, []string{"queued"}},
			{operator, turn.Query{Account: "web"}, ofWeb},
			{web, turn.Query{Limit: 2}, ofWeb},
			{web, turn.Query{Forward: true, Cursor: botCursor, Limit: 1}, ofWeb[:1]},
		} {
			got := listing.api.Previews(listing.query)
			if !slices.Equal(got, listing.want) {
				t.Errorf("%s listed %q, want %q", check.Dump(listing.query), got, listing.want)
			}
		}
	}
	wantListings()
	_, err := web.Client.List(check.Context(t), turn.Query{Account: turn.EveryAccount})
	testfleet.WantRefusal(t, err, turn.CodeForbidden, "operator")

	// The running dispatcher must not start the new index from where it is.
	check.Must(t, f.Streams.Get("turnpike_pages").Purge(check.Context(t)))
	operator.Ask(turn.Request{Model: "stub-cli/m", Message: "after the loss"})
	all = slices.Insert(all, 2, "after the loss")
	dispatcher.Stop()
	f.Dispatcher()
	wantListings()
}
