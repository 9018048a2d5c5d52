package fleet

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

func TestRouteIsUnofferedOnlyByWorkersThatLackTheWorkspace(t *testing.T) {
	t.Parallel()
	view := NewView()
	view.connectedSince = time.Now().Add(-time.Hour)
	view.connectedUntil = time.Now().Add(time.Hour)
	view.Hear(workerHeartbeat("lacks", nil, "code"), time.Minute)
	view.Hear(workerHeartbeat("lacks", nil, "code"), 0)
	route := lanes.Route{Provider: "p", Agent: "code"}
	if availability := view.Availability(route); !availability.NoWorkspace || len(availability.Ready) > 0 {
		t.Errorf("with no workspace anywhere, the availability is %+v", availability)
	}
	elsewhere := workerHeartbeat("has", nil)
	elsewhere.Offers = []turn.Offer{{Provider: "q"}}
	view.Hear(elsewhere, 0)
	if availability := view.Availability(route); availability.NoWorkspace || availability.Unoffered < time.Minute {
		t.Errorf("with the workspace on another provider's worker, the availability is %+v", availability)
	}
}

func TestHeaderOfAnEarlierReleaseIsOfferedAndThenCompleted(t *testing.T) {
	t.Parallel()
	entry := lanes.Entry{Turn: turn.Turn{Agent: "code", Model: "p/m"}, Plan: lanes.Plan{Chain: []string{"p/m"}}}
	if err := json.Unmarshal([]byte(`{"kind":"accepted","provider":"p","final":true}`), &entry.Header); err != nil {
		t.Fatal(err)
	}
	view := NewView()
	view.Hear(workerHeartbeat("lacks", nil, "code"), 0)
	if entry.Check() != nil || !view.Ready("lacks", entry.Route) || view.Ready("lacks", entry.FullRoute()) {
		t.Errorf("the header %+v gets no ticket, or runs without its workspace", entry.Header)
	}
	if aside := entry.SetAside(time.Now()); aside.Route != entry.FullRoute() {
		t.Errorf("set aside, the header is %+v", aside.Header)
	}
}
