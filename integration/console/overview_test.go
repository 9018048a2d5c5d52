package console

import (
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

func troubleShowsWithItsCauseAndRemedy(t *testing.T, w *world) {
	w.Config.Set("agents.list", []object{{"id": "main"}, {"id": "ops", "workers": []string{"atlas"}}})
	w.Config.Backends["absent-cli"] = backends.Config{Command: "no-such-command"}
	w.Config.AddStub("side-cli", func(backend *backends.Config) { backend.Serialize = new(false) })
	w.start("atlas", "borealis")
	// Each worker has a login of its own, and so a cooldown of its own.
	w.Stub.Break("stub-cli", "API Error: 402 credit balance is too low")
	check.Eventually(t, "both logins to rest", func() bool {
		w.api.Finish(ask("", "hello"))
		return len(w.api.Status().Cooldowns) == 2
	})
	w.Stub.Break("stub-cli", "")
	w.api.Pause("side-cli")
	held := w.api.Submit(turn.Request{Model: "side-cli/m", Agent: "ops", Message: "pinned"})
	w.announceDeath("cassini")

	page := w.open("#/")
	page.shows("#trouble", "cassini died at")
	page.shows("#workers", "died")
	page.shows("#trouble", "@ops holds 1 turn: side-cli is paused")
	page.shows(`#lanes [data-key="@ops"]`, "held")
	page.shows("#trouble", "stub-cli rests until")
	page.shows("#trouble", "billing · 2 logins")
	const end = `[aria-label="End the cooldown of stub-cli"]`
	page.counts(end, 1)
	page.click(end)
	page.told("Ended the cooldown")
	page.counts(end, 0)
	check.Equal(t, w.api.Status().Cooldowns, []turn.Cooldown{})
	page.click(`#trouble [aria-label="Resume side-cli"]`)
	w.api.Succeeds(held.ID)

	page.write("#workers summary", "\r")
	page.shows("#workers .reasons", "no-such-command")
	page.click("#lanes summary")
	page.shows("#lanes .reasons", "no-such-command")
}

func anEmptySystemLeadsToAFirstAnswer(t *testing.T, w *world) {
	w.start()
	page := w.open("#/")
	page.shows("#trouble", "No worker is running")
	page.shows("#first-steps", w.url+"/v1")
	page.shows("#first-steps", "turnpike invite")
	page.photograph("empty")

	w.Worker("atlas")
	page.click("#first-steps .button")
	page.write("textarea", "first words\r")
	page.shows(".facts", "succeeded")
	page.shows(".answer", "first words")
	listed, err := w.api.Client.List(check.Context(t), turn.Query{})
	check.Must(t, err)
	if name := listed.Turns[0].Conversation; !strings.Contains(evaluate[string](page, "location.hash"), name) {
		t.Errorf("the address does not name the conversation %s", name)
	}
	page.visit("#/")
	page.shows(`[aria-label="Throughput"] .figure`, "1")
	page.counts("#first-steps", 0)
}
