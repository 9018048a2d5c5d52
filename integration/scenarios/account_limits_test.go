package scenarios

import (
	"net/http"
	"testing"

	"github.com/turnpike/turnpike/integration/internal/httpcaller"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestMaxWaitingIsA429OverHTTP(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Config.Set("accounts.team.maxWaiting", 1)
	token := f.Config.GrantToken("team")
	api := httpcaller.New(t, f.Serve().URL, token)
	f.Operator().Pause("stub-cli")
	request := turn.Request{Model: "stub-cli/m", Message: "hi"}
	waiting := api.Submit(request)
	streamed := httpcaller.ChatBody("stub-cli/m", "hi")
	streamed["stream"] = true

	for _, reply := range []httpcaller.Reply{
		api.Call("POST /v1/turns", request),
		api.Complete(httpcaller.ChatBody("stub-cli/m", "hi")),
		api.Complete(streamed),
	} {
		reply.Refused(http.StatusTooManyRequests, "accounts.team.maxWaiting")
		check.Equal(t, reply.Header.Get("Retry-After"), "1")
	}
	check.Equal(t, api.Listed(""), []turn.ID{waiting.ID})

	f.Operator().Resume("stub-cli")
	api.Wait(waiting.ID)
	check.Equal(t, api.Finish(request).State, turn.Succeeded)
}
