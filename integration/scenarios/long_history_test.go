package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func TestAPreludeReadsLittleMoreThanItHolds(t *testing.T) {
	t.Parallel()
	const turns = 50
	f := newFleet(t)
	f.Config.Backends["terse-cli"] = backends.Config{
		Command: "/bin/echo", Args: []string{`{"text":"ok","session_id":"s"}`},
		ResumeArgs: []string{`{"text":"ok","session_id":"{sessionId}"}`}, Input: backends.InputStdin,
	}
	f.Serve(func(s *settings.Settings) { s.Limits.PreludeChars = 800 })
	caller := f.Operator()
	var halfway turn.ID
	for number := range turns {
		ended := caller.Ask(turn.Request{Conversation: "c", Model: "terse-cli/m", Message: fmt.Sprint("m", number)})
		if number == turns/2 {
			halfway = ended.ID
		}
	}
	spy := f.Connect()
	reads := check.Value(spy.SubscribeSync("$JS.API.DIRECT.GET.turnpike_turns"))
	check.Must(t, spy.Flush())

	caller.Ask(turn.Request{Conversation: "c", Model: "stub-cli/m", Message: "now you"})
	f.Stub.WantNewSession("now you", "(earlier messages omitted)", ">m42<", ">m49<")
	check.Must(t, spy.Flush())
	count, _, _ := reads.Pending()
	if count == 0 {
		t.Fatal("no read of the log was seen")
	}
	for range count {
		read := check.Value(reads.NextMsgWithContext(check.Context(t)))
		if strings.Contains(string(read.Data), string(halfway)) {
			t.Fatal("the worker read a turn far beyond the prelude's reach")
		}
	}
}
