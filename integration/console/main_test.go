// Package console tests the web console in a headless Chromium, against fleets inside the test's process.
package console

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
)

// browserVariable names the browser's command, if that is not chromium.
const browserVariable = "TURNPIKE_TEST_BROWSER"

// These are read before testfleet.Main empties the environment.
var (
	browserPath, errNoBrowser = exec.LookPath(cmp.Or(os.Getenv(browserVariable), "chromium"))

	searchPath = os.Getenv("PATH")
	leftOut    = os.Getenv("TURNPIKE_TEST_WITHOUT")
	// screenshots names a folder for a picture of every page, at each size and in each colour scheme.
	screenshots = os.Getenv("TURNPIKE_TEST_SCREENSHOTS")
)

// costlyFeatures are parts of Chromium that start processes or draw pages of their own, which no test looks at.
var costlyFeatures = []string{
	"InitialWebUI", "WebUIReloadButton", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup",
	"PreloadTopChromeWebUI", "SpareRendererForSitePerProcess", "BackForwardCache", "ProactivelySwapBrowsingInstance",
	"RenderDocument", "Translate", "OptimizationHints", "AutofillServerCommunication", "PaintHolding",
}

func TestMain(m *testing.M) { testfleet.Main(m) }

// TestConsole holds all the tests, so that they can share one browser.
func TestConsole(t *testing.T) {
	t.Setenv("TURNPIKE_TEST_WITHOUT", leftOut)
	path := check.Need(t, check.Browser, func() (string, error) {
		if errNoBrowser != nil {
			return "", fmt.Errorf("%w; install Chromium, or name its command in %s", errNoBrowser, browserVariable)
		}
		return browserPath, nil
	})
	said := &check.Output{}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.Env("PATH="+searchPath), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(check.Timeout), chromedp.CombinedOutput(said),
		// On a busy machine, Chromium would take a slow helper process for a hung one. It quits when it has lost its
		// GPU process a few times, even with no GPU.
		chromedp.Flag("disable-gpu-watchdog", true), chromedp.Flag("disable-gpu-process-crash-limit", true),
		chromedp.Flag("ipc-connection-timeout", fmt.Sprint(check.Timeout.Seconds())),
		chromedp.Flag("disable-features", strings.Join(costlyFeatures, ",")),
		chromedp.Flag("disable-smooth-scrolling", true), chromedp.Flag("force-prefers-reduced-motion", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		closeBrowser()
		stopBrowser()
		if t.Failed() {
			t.Logf("the browser said:\n%s", said.Tail(2000))
		}
	})
	check.Must(t, chromedp.Do(browser))

	tests := []struct {
		name string
		run  func(*testing.T, *world)
	}{
		{"ASilentServerShowsAsReconnectingAndRecovers", aSilentServerShowsAsReconnectingAndRecovers},
		{"ABusyFleetFitsEveryScreen", aBusyFleetFitsEveryScreen},
		{"ADoubleClickActsOnce", aDoubleClickActsOnce},
		{"RowsHoldStillUnderThePointer", rowsHoldStillUnderThePointer},
		{"TabsShareASignInThatNoLinkErases", tabsShareASignInThatNoLinkErases},
		{"ASecondReplayGetsANotice", aSecondReplayGetsANotice},
		{"AFollowUpReachesItsConversationOnce", aFollowUpReachesItsConversationOnce},
		{"MessagesShowWhole", messagesShowWhole},
		{"TroubleShowsWithItsCauseAndRemedy", troubleShowsWithItsCauseAndRemedy},
		{"AnAnswerStreamsWithThinkingToolsAndUsage", anAnswerStreamsWithThinkingToolsAndUsage},
		{"ACallersFunctionsShowWithTheirResults", aCallersFunctionsShowWithTheirResults},
		{"AStreamIsExactThroughReconnectsAndAttempts", aStreamIsExactThroughReconnectsAndAttempts},
		{"HostileOutputStaysInert", hostileOutputStaysInert},
		{"AnApprovalIsAllowedOrDenied", anApprovalIsAllowedOrDenied},
		{"AClickAllowsOnlyTheCallThatWasRead", aClickAllowsOnlyTheCallThatWasRead},
		{"ALongConversationShowsWithoutHoles", aLongConversationShowsWithoutHoles},
		{"ASearchIsRepeatedSeldom", aSearchIsRepeatedSeldom},
		{"TurnsAreFilteredAndHandledInBulk", turnsAreFilteredAndHandledInBulk},
		{"AnEmptySystemLeadsToAFirstAnswer", anEmptySystemLeadsToAFirstAnswer},
	}
	lender := windows{browser: browser, idle: make(chan context.Context, 2*len(tests))}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			test.run(t, newWorld(lender, t))
		})
	}
}
