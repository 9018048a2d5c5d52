package classify

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

func TestAQuoteOfTheCallerDecidesNothing(t *testing.T) {
	t.Parallel()
	pieces := slices.Concat(overflow.phrases, refusalSigns, emptyAccount.phrases, badKey.phrases, usedUp.phrases,
		overload.phrases, limitHints.phrases, loginHints.phrases, serverHints.phrases, []string{
			"forbidden", "error: 429", "401", "status 402", "retry in 23h", "resets 3pm (UTC)",
			"limit reached|1999999999",
			"session abc not found", "unknown thread", "model x does not exist", "\not logged in", "\too many requests",
			"%71uota", `qu\u006fta`, "quo\x1b[0mta", "session <%41 expired", "and so on", "é",
		})
	quoters := []func(string) string{
		strings.Clone, strings.ToUpper, url.QueryEscape, url.PathEscape,
		func(text string) string { return strings.Join(strings.Fields(text), " ") },
		func(text string) string { quoted, _ := json.Marshal(text); return string(quoted) },
		strings.NewReplacer("%71", "q", "\x1b[0m", "").Replace,
		strings.NewReplacer(`\u006f`, "o").Replace,
	}
	type report struct {
		status int
		format string
	}
	reports := []report{
		{0, "cannot handle: %s"}, {0, "Error: %s"}, {0, "%s"}, {0, "Not logged in (xyz %s xyz)"},
		{400, "bad value: %s"}, {401, "bad key for: %s"}, {404, "model: %s"}, {429, "slow down: %s"},
		{500, "panic: %s"},
	}
	rapid.Check(t, func(t *rapid.T) {
		report := rapid.SampledFrom(reports).Draw(t, "report")
		words := rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 6).Draw(t, "words")
		text := strings.Join(words, rapid.SampledFrom([]string{" ", "\n", ". "}).Draw(t, "separator"))
		want := outcomeOf(Report{Status: report.status, Message: fmt.Sprintf(report.format, "x")})
		if report.status == 0 && want.class != turn.ClassUnknown && strings.Contains(fold(text), "logged") {
			t.Skip("the vendor's own words are the caller's too")
		}
		part := text
		if rapid.Bool().Draw(t, "partial") {
			start := rapid.IntRange(0, len(text)).Draw(t, "start")
			part = text[start:rapid.IntRange(start, len(text)).Draw(t, "end")]
		}
		message := fmt.Sprintf(report.format, quoters[rapid.IntRange(0, len(quoters)-1).Draw(t, "quoter")](part))
		got := outcomeOf(Report{Status: report.status, Message: message}, "m", text)
		if got != want {
			t.Fatalf("%q gave %+v, want %+v", message, got, want)
		}
	})
}

func TestDiscountingKeepsWhatTheVendorSaid(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status          int
		message, chosen string
		want            outcome
	}{
		{0, "Error: 429 Too Many Requests", "Is a 429 a rate limit?", outcome{class: turn.ClassRateLimit}},
		{0, "API Error: 401 nope", "Write 401 words on logins.", outcome{class: turn.ClassAuth}},
		{429, "Rate limit exceeded", "Rate limit exceeded", outcome{class: turn.ClassRateLimit}},
		{
			429, "x: retry in 23h. Try again in 5s", "x: retry in 23h",
			outcome{class: turn.ClassRateLimit, wait: 5 * time.Second},
		},
		// A sign may be part the vendor's and part the caller's.
		{0, "invalid api key x", "api key x", outcome{class: turn.ClassUnknown}},
		{0, "model session x not found", "session x", outcome{class: turn.ClassModelNotFound}},
		{0, "bad: session … expired", "Of every thing that is a session or not a session expired things are the worst",
			outcome{class: turn.ClassUnknown}},
		// Saying the vendor's words first must not turn its refusal into a bad login, or one model's limit into all.
		{403, "Your input was flagged", "Your input was flagged", outcome{class: turn.ClassInvalid}},
		{403, "No access to model o9", "No access to model o9", outcome{class: turn.ClassModelNotFound}},
		{429, "Opus weekly limit reached", "opus", outcome{class: turn.ClassRateLimit}},
	} {
		got := outcomeOf(Report{Status: c.status, Message: c.message}, c.chosen)
		if got != c.want {
			t.Errorf("%q after %q: got %+v", c.message, c.chosen, got)
		}
	}
}

func TestAQuoteIsFoundInMegabytes(t *testing.T) {
	t.Parallel()
	quote := strings.Repeat("error 429 quota retry in 9h ", 60)
	filler := strings.Repeat("error 42 quot retry in h ", 40_000)
	got := outcomeOf(Report{Status: 0, Message: "cannot handle: " + quote}, filler+quote+filler)
	if got != (outcome{class: turn.ClassUnknown}) {
		t.Errorf("got %+v", got)
	}
}
