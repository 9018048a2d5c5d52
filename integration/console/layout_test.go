package console

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// providers and the two of startBusyFleet's own make 16 lanes. The one whose name sorts last is the busiest.
var providers = []string{
	"analysis-cli", "batch-cli", "docs-cli", "europe-api", "gpu-small", "gpu-large", "legal-review-cli", "research-cli",
	"search-api", "support-cli", "translate-api", "triage-cli", "vision-api", "writer-cli",
}

// startBusyFleet starts 12 workers for 16 lanes, of which nine have turns and no worker. It returns a turn with tools.
func startBusyFleet(w *world) turn.Turn {
	w.addAskingAgent()
	w.script("agent-cli", backends.Traits{}, investigate(func(context.Context) {}))
	for _, id := range providers {
		w.script(id, backends.Traits{}, func(ctx context.Context, run testfleet.Run) (backends.Result, error) {
			switch run.Launch.Setup.Model {
			case "slow":
				<-ctx.Done()
			case "limited":
				return backends.Result{}, backends.Reported(turn.ClassBilling, "the credit balance is too low")
			}
			return backends.Result{Text: "Done.", Usage: turn.Usage{Input: 18_200, Output: 950}}, ctx.Err()
		})
	}
	w.Config.Set("accounts.webui", object{"weight": 3, "maxRunning": 20, "tokensPerDay": 2_000_000})
	w.start()
	unserved, served := providers[:9], slices.Concat(providers[9:], []string{"agent-cli", "shell-cli"})
	for index := range 12 {
		w.Worker(fmt.Sprintf("build-%02d", index+1), testfleet.Slots(4), testfleet.OnlyBackends(served...))
	}
	w.announceDeath("mac-studio")
	web, bots := w.Caller("webui"), w.Caller("review-bots")
	request := func(model, conversation, message string) turn.Request {
		return turn.Request{Model: model, Conversation: conversation, Message: message, RetrySeconds: new(0)}
	}
	for index, id := range unserved {
		bots.Submit(request(id+"/m", fmt.Sprint("nightly-", index), "Summarise yesterday's alerts"))
	}
	web.Finish(request("vision-api/limited", "receipts", "Read the totals off these receipts"))
	web.Ask(request("translate-api/m", "دعم-الخادم", arabic))
	first := request("support-cli/m", "incident-4127", "Here is last night's error rate. Anything odd?")
	first.Images = []turn.Image{picture()}
	w.api.Ask(first)
	explained := w.api.Ask(request("agent-cli/large", "incident-4127", "Why did the deploy roll back?"))
	for index := range 7 {
		web.Submit(request("writer-cli/slow", fmt.Sprint("release-notes-", index), "Draft the notes for version 3.2"))
	}
	w.api.Submit(askToRun("deploy-payments", "kubectl rollout restart deployment/payments --namespace production"))
	w.api.Submit(askToRun("disk-cleanup", "find /var/log/app -name '*.gz' -mtime +30 -delete"))
	return explained
}

func aBusyFleetFitsEveryScreen(_ *testing.T, w *world) {
	explained := startBusyFleet(w)
	page := w.open("#/")
	page.counts("#workers details", 12)
	page.counts("#lanes tbody tr", 16)
	page.shows("header .count", "2")
	page.shows("#trouble .more", "Show all")
	for _, size := range []screen{laptop, smallLaptop} {
		page.resize(size)
		page.inSight(`#lanes [data-key="writer-cli"]`)
		page.inSight(`header [href="#/turns"]`)
	}

	for _, each := range []struct{ name, address, selector, text string }{
		{"overview", "#/", "#lanes", "writer-cli"},
		{"turns", "#/turns", "#turns", "incident-4127"},
		{"conversation", "#/conversation?turn=" + string(explained.ID), ".markdown", "lock_timeout"},
		{"approvals", "#/approvals", "#approvals", "kubectl"},
		{"usage", "#/usage", "#by-model", "agent-cli/large"},
		{"start", "#/start", "#first-steps", "Base URL"},
	} {
		page.visit(each.address)
		page.shows(each.selector, each.text)
		for _, size := range []screen{phone, laptop} {
			page.resize(size)
			page.holds("document.documentElement.scrollWidth <= %d", size.width)
		}
		page.photograph(each.name)
	}
	page.visit("#/turns")
	page.inSight("#turns li:nth-child(12)")

	// On a phone, a lane's name shows with its button, and an error shows wherever the page is scrolled to.
	page.resize(phone)
	page.visit("#/")
	w.breakNetwork(func(writer http.ResponseWriter, request *http.Request, dispatcher http.Handler) {
		if request.Method == http.MethodPost {
			request.URL.Path = "/v1/lanes/absent/pause"
		}
		dispatcher.ServeHTTP(writer, request)
	})
	const row = `#lanes [data-key="legal-review-cli"] `
	page.click(row + "button")
	page.inSight(row + "button")
	page.inSight(row + ".name")
	page.shows(".toast", "there is no provider")
	page.inSight(".toast")
}

// photograph saves the page at laptop and phone size, light and dark, if a folder for that is named.
func (b tab) photograph(name string) {
	b.t.Helper()
	if screenshots == "" {
		return
	}
	for _, size := range []screen{phone, laptop} {
		b.resize(size)
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			check.Must(b.t, err)
			// A window as high as the page leaves the header and the composer at its ends.
			height := evaluate[int64](b, "document.documentElement.scrollHeight")
			b.resize(screen{size.name, size.width, height})
			picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			check.Must(b.t, err)
			file := fmt.Sprintf("%s-%s-%s.png", name, size.name, scheme)
			check.Must(b.t, os.WriteFile(filepath.Join(screenshots, file), picture, 0o600))
			b.resize(size)
		}
	}
}
