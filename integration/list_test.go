package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

func (c caller) previews(query turn.Query) (previews []string) {
	c.t.Helper()
	for listed, err := range c.All(within(c.t), query) {
		must(c.t, err)
		previews = append(previews, listed.Preview)
	}
	return previews
}

func TestListingsPageFilterAndSurviveTheLossOfTheIndex(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.external()
	dispatcher := w.dispatcher()
	w.worker("a")
	operator, web := w.operator(), w.caller("web")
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
		api.finish(turn.Request{Conversation: fmt.Sprint(index % 2), Model: "stub-cli/m", Message: message})
		if index%3 == 2 && index < 9 {
			pages := uint64(index/3 + 1)
			eventually(t, "a page of the index", func() bool { return w.stream("turnpike_pages").CachedInfo().State.Msgs >= pages })
		}
		if index == 4 {
			page, err := web.List(within(t), turn.Query{Forward: true})
			must(t, err)
			botCursor = page.Next
		}
	}
	operator.submit(turn.Request{Model: "serial-cli/m", Message: "running GATE:never"})
	w.started("running", 1)
	operator.submit(turn.Request{Model: "serial-cli/m", Message: "queued"})
	all = slices.Insert(all, 0, "queued", "running GATE:never")

	check := func() {
		t.Helper()
		for _, listing := range []struct {
			api   caller
			query turn.Query
			want  []string
		}{
			{operator, turn.Query{Account: turn.EveryAccount, Limit: 1}, all},
			{operator, turn.Query{Account: turn.EveryAccount, Limit: 5}, all},
			{operator, turn.Query{Account: turn.EveryAccount, State: turn.Failed, Class: turn.ClassUnknown, Limit: 3}, failed},
			{operator, turn.Query{Account: turn.EveryAccount, Class: turn.ClassAuth}, nil},
			{operator, turn.Query{Account: turn.EveryAccount, Conversation: "1", Limit: 4}, ofOdd},
			{operator, turn.Query{State: turn.Queued}, []string{"queued"}},
			{operator, turn.Query{Account: "web"}, ofWeb},
			{web, turn.Query{Limit: 2}, ofWeb},
			{web, turn.Query{Forward: true, Cursor: botCursor, Limit: 1}, ofWeb[:1]},
		} {
			if got := listing.api.previews(listing.query); !slices.Equal(got, listing.want) {
				t.Errorf("%s listed %q, want %q", dump(listing.query), got, listing.want)
			}
		}
	}
	check()
	_, err := web.List(within(t), turn.Query{Account: turn.EveryAccount})
	wantRefusal(t, err, turn.CodeForbidden, "operator")

	// The running dispatcher must not start the new index from where it is.
	must(t, w.stream("turnpike_pages").Purge(within(t)))
	operator.ask(turn.Request{Model: "stub-cli/m", Message: "after the loss"})
	all = slices.Insert(all, 2, "after the loss")
	dispatcher.stop()
	w.dispatcher()
	check()
}
