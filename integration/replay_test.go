package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func TestFallbacksAreNeitherLostNorWidenedOnAnyPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.config.SetModels("stub-cli/m", "serial-cli/configured")
	web := w.serve().httpAs(testfleet.OperatorToken)
	api := w.asOperator()
	w.stub.Break("stub-cli", "something broke")
	w.stub.Break("serial-cli", "something broke")
	wantTried := func(what string, id turn.ID, want string) {
		t.Helper()
		var models []string
		for _, attempt := range api.Wait(id).Attempts {
			models = append(models, attempt.Model)
		}
		got := strings.Join(models, " ")
		if got != want {
			t.Errorf("%s tried %q, want %q", what, got, want)
		}
	}
	const alone, configured = "stub-cli/m", "stub-cli/m serial-cli/configured"
	for _, test := range []struct {
		fallbacks, flags   []string
		want, onOtherModel string
	}{
		{nil, nil, configured, configured},
		{[]string{}, []string{"--no-fallback"}, alone, alone},
		{[]string{"serial-cli/own"}, []string{"--fallback", "serial-cli/own"}, "stub-cli/m serial-cli/own", alone},
	} {
		request := turn.Request{Message: "hi", Fallbacks: test.fallbacks}
		args := append([]string{"agent", "-m", "hi", "--json"}, test.flags...)
		for path, id := range map[string]turn.ID{
			"the client":  api.Submit(request).ID,
			"HTTP":        web.Call("POST /v1/turns", request).Turn(http.StatusAccepted).ID,
			"the command": w.printedTurns(w.run(args...))[0].ID,
		} {
			wantTried(path, id, test.want)
			id = api.Replay(turn.Replay{ID: id}).ID
			wantTried("a replay from "+path, id, test.want)
			id = api.Replay(turn.Replay{ID: id, Model: "stub-cli/m"}).ID
			wantTried("a replay on a named model from "+path, id, test.onOtherModel)
		}
	}
	for index, pair := range [][2][]string{{nil, {}}, {{}, nil}} {
		request := turn.Request{Key: fmt.Sprint(index), Message: "hi", Fallbacks: pair[0]}
		first := api.Submit(request)
		if api.Submit(request).ID != first.ID {
			t.Error("a repeat is another turn")
		}
		request.Fallbacks = pair[1]
		_, err := api.Client.Submit(check.Context(t), request)
		testfleet.WantRefusal(t, err, turn.CodeKeyReused, "another body")
	}
}
