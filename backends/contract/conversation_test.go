package contract

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/driverrig"
	"github.com/turnpike/turnpike/internal/testkit/mockapi"
	"github.com/turnpike/turnpike/internal/testkit/realcli"
	"github.com/turnpike/turnpike/turn"
)

func TestLoginFollowsTheKey(t *testing.T) {
	onEachCLI(t, []mode{warm}, func(t *testing.T, h *host) {
		if install, err := h.driver.Probe(t.Context(), h.worker.Host); err != nil || install.Version == "" {
			t.Errorf("the probe found %+v: %v", install, err)
		}
		first := h.driver.Login(h.worker.Host)
		config := must(h.home.Login(h.cli, "sk-another-key-of-another-account"))
		second := driverrig.Resolve(t, h.backend, config).Driver.Login(h.worker.Host)
		if first.Problem != "" || first.Identity == "" || first.Identity == second.Identity ||
			strings.Contains(fmt.Sprint(first), loginKey) {
			t.Errorf("two keys gave the logins %+v and %+v", first, second)
		}
	})
}

func TestConversationKeepsItsTurnsAndNothingOfTheHost(t *testing.T) {
	onEachCLI(t, bothModes, func(t *testing.T, h *host) {
		must(h.home.Plant(h.cli, filepath.Dir(h.workspace)))
		markers := must(h.home.Plant(h.cli, h.workspace))
		c := h.converse("chat")
		c.setup.System, c.setup.Think = "You are SYSTEM-ONE.", turn.ThinkHigh

		var picture bytes.Buffer
		check.Must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
		first := c.say("fact-one"+mockapi.Think, turn.Image{MimeType: "image/png", Data: picture.Bytes()})
		h.expectFirstTurn(first, picture.Bytes())

		second := c.say("fact-two")
		second.expectHistory(t, "fact-one", "fact-two")
		if second.Usage != mockapi.Usage || second.SessionID != first.SessionID || second.Warm != (h.mode == warm) {
			t.Errorf("after session %s, the second turn is %+v", first.SessionID, second.Outcome)
		}
		if !slices.Equal(second.request.AssistantTexts, []string{first.Text}) ||
			!strings.Contains(second.request.System, "SYSTEM-ONE") {
			t.Errorf("the second request lacks the system prompt, or has the answers %q", second.request.AssistantTexts)
		}
		if h.mode == warm {
			c.expectSteadyGrowth(8)
		}
		h.expectStarts(int(c.session.Revision))
		h.expectNoTrace(markers)
	})
}

func (h *host) expectFirstTurn(first exchange, picture []byte) {
	t, request := h.t, first.request
	if !strings.HasSuffix(first.Text, "fact-one | turns=1") || len(first.Texts(turn.EventDelta)) < 2 ||
		first.Usage != mockapi.Usage {
		t.Errorf("the first turn is %+v, in the deltas %q", first.Outcome, first.Texts(turn.EventDelta))
	}
	thinking := strings.Join(first.Texts(turn.EventThinking), "")
	if !strings.Contains(thinking, mockapi.Thought) {
		t.Errorf("the thinking is %q", thinking)
	}
	if request.Key != loginKey || request.Model != path.Base(h.cli.Model) ||
		h.takesEffort && request.Effort != "high" {
		t.Errorf("the request has key %q, model %q and effort %q", request.Key, request.Model, request.Effort)
	}
	if !strings.Contains(request.System, "SYSTEM-ONE") {
		t.Error("the system prompt did not reach the model")
	}
	if len(request.Images) != 1 || !bytes.Equal(request.Images[0], picture) {
		t.Errorf("the model got %d images, and not the one that was sent", len(request.Images))
	}
}

// expectSteadyGrowth checks that what a turn adds to the session file does not follow the history.
func (c *conversation) expectSteadyGrowth(turns int) {
	const most, occasional = 16 << 10, 1 << 10
	var growth []int
	for number := range turns {
		before := len(c.session.Journal)
		said := c.say(fmt.Sprint("filler-", number))
		if !strings.Contains(said.Text, fmt.Sprint("filler-", number)) || said.Usage != mockapi.Usage {
			c.t.Errorf("filler %d was answered with %+v", number, said.Outcome)
		}
		growth = append(growth, len(c.session.Journal)-before)
	}
	if slices.Max(growth) > most || slices.Min(growth[turns-2:]) > growth[0]+occasional {
		c.t.Errorf("turns added %v bytes to the session file", growth)
	}
}

// expectNoTrace checks that nothing planted had an effect, and that the home keeps nothing of the conversation.
func (h *host) expectNoTrace(markers realcli.Markers) {
	h.worker.Close()
	leaks := markers.Leaks(h.mock.Requests())
	if len(leaks) > 0 {
		h.t.Errorf("planted files had an effect: %q", leaks)
	}
	check.Must(h.t, filepath.WalkDir(h.home.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		if bytes.Contains(content, []byte("fact-one")) {
			h.t.Errorf("%s still holds the conversation", path)
		}
		return err
	}))
}

func TestSessionMovesAndTakesChanges(t *testing.T) {
	onEachCLI(t, bothModes, func(t *testing.T, h *host) {
		c := h.converse("chat")
		c.setup.System, c.setup.Think = "You are SYSTEM-ONE.", turn.ThinkHigh
		c.say("fact-one")

		h.worker.Close()
		check.Must(t, os.RemoveAll(filepath.Dir(h.home.Dir)))
		c.host = newHost(t, h.vendor, h.mode, h.mock)
		c.setup.Workspace = c.workspace
		moved := c.say("fact-two")
		moved.expectHistory(t, "fact-one", "fact-two")
		if !strings.Contains(moved.request.System, "SYSTEM-ONE") || moved.Usage != mockapi.Usage {
			t.Errorf("after the move the system prompt is lost, or the usage is %+v", moved.Usage)
		}

		c.setup.System = "You are SYSTEM-TWO."
		changed := c.say("fact-three")
		changed.expectHistory(t, "fact-one", "fact-two", "fact-three")
		system := changed.request.System
		if !strings.Contains(system, "SYSTEM-TWO") || strings.Contains(system, "SYSTEM-ONE") {
			t.Error("the new system prompt did not replace the old one")
		}

		c.setup.Model, c.setup.Think = h.otherModel, turn.ThinkMinimal
		last := c.say("fact-four").request
		if last.Model != path.Base(h.otherModel) || h.takesEffort && last.Effort != "low" ||
			!last.Mentions("fact-one") || !last.Mentions("SYSTEM-TWO") {
			t.Errorf("the model is %q at effort %q, and was told %q", last.Model, last.Effort, last.UserTexts)
		}
	})
}
