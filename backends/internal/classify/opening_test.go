package classify

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnpike/turnpike/turn"
)

// earlierTurn draws what a caller may have said in an earlier turn, to have it quoted later.
func earlierTurn(t *rapid.T) string {
	pieces := slices.Concat(emptyAccount.phrases, badKey.phrases, usedUp.phrases, limitHints.phrases,
		loginHints.phrases, loginRefusedSigns, billingOff.phrases, []string{
			"retry in 23h", "resets 3pm (UTC)", "limit reached|1799000000", "API Error: 429", "Error: 402", "HTTP 401",
			"error: 400 Your credit balance is too low", `{"error":{"message":"Your credit balance is too low"}}`,
			"status 403 invalid api key", "forbidden",
		})
	words := rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 5).Draw(t, "words")
	return strings.Join(words, rapid.SampledFrom([]string{" ", ", ", "\n", ". "}).Draw(t, "separator"))
}

func TestARefusedRequestThatQuotesAnEarlierTurnStartsNoCooldown(t *testing.T) {
	t.Parallel()
	reports := []Report{
		{Status: 400, Message: "messages.0.content: invalid value: %s"},
		{Status: 400, Message: "Unknown parameter %s"},
		{Status: 400, Message: "'%s' is not allowed here"},
		{Status: 400, Message: `{"detail":[{"input":"%s"}]}`},
		{Status: 422, Message: "message: %s"},
		{Status: 409, Message: "Conflict in %s"},
		{Status: 403, Message: "Input rejected: %s"},
		{Status: 403, Message: "Failed to authenticate. API Error: 403 Cannot serve \"%s\""},
		{Codes: []string{"invalid_request_error"}, Message: "bad value %s"},
		{Message: "Error: API Error: 400 invalid content in messages.0: %s"},
		{Message: `API Error: 400 {"type":"error","error":{"type":"invalid_request_error","message":"bad: %s"}}`},
		{Message: "invalid_request_error: bad value %s"},
	}
	rapid.Check(t, func(t *rapid.T) {
		report := rapid.SampledFrom(reports).Draw(t, "report")
		report.Message = fmt.Sprintf(report.Message, earlierTurn(t))
		got := outcomeOf(report, "next")
		// Words that happen to read as a lost session lead to a new session, as a rejected history does.
		harmless := got.class == turn.ClassInvalid || got.class == turn.ClassUnknown && got.lost
		if !harmless || got.wait != 0 || got.wholeLogin {
			t.Fatalf("%+v gave %+v", report, got)
		}
	})
}

func TestWordsAloneThatMayQuoteAnEarlierTurnRestOneModelBriefly(t *testing.T) {
	t.Parallel()
	formats := []string{"cannot handle: %s", "Error: bad history \"%s\"", "my-cli: input was\n%s"}
	rapid.Check(t, func(t *rapid.T) {
		message := fmt.Sprintf(rapid.SampledFrom(formats).Draw(t, "format"), earlierTurn(t))
		got := outcomeOf(Report{Message: message, Resumed: true}, "next")
		restsLogin := got.class == turn.ClassAuth || got.class == turn.ClassBilling || got.wholeLogin
		if restsLogin || got.wait > longestDoubtfulWait {
			t.Fatalf("%q gave %+v", message, got)
		}
	})
}

func TestVendorsOwnLinesStillCountInAResumedSession(t *testing.T) {
	t.Parallel()
	auth, billing := outcome{class: turn.ClassAuth}, outcome{class: turn.ClassBilling}
	limit := func(wait time.Duration, wholeLogin bool) outcome {
		return outcome{class: turn.ClassRateLimit, wait: wait, wholeLogin: wholeLogin}
	}
	const tooLow = "Your credit balance is too low to access the Anthropic API."
	const regain = "You have reached your specified API usage limits. You will regain access on 2027-01-03T00:00:00Z"
	for message, want := range map[string]outcome{
		"API Error: 429 rate limit exceeded":                       limit(0, false),
		"429 Too Many Requests: please try again in 8m0s":          limit(8*time.Minute, false),
		"Error: Rate limit reached. Try again in 2h":               limit(2*time.Hour, false),
		"the call to a model failed: rate limit, retry in 20s":     limit(20*time.Second, false),
		"Claude AI usage limit reached|1798909200":                 limit(time.Hour, true),
		"You've hit your limit · resets 5pm (UTC)":                 limit(61*time.Minute, true),
		"5-hour limit reached ∙ resets 5pm (UTC)":                  limit(61*time.Minute, true),
		"ERROR: You’ve hit your usage limit. Try again in 2 days.": limit(48*time.Hour, true),
		"\x1b[31m■ You're out of extra usage":                      limit(0, true),
		"API Error: 400 " + regain:                                 limit(0, true),

		"[API Error: You have exhausted your capacity. Your quota will reset after 2h.]": limit(2*time.Hour, false),

		"Quota exceeded. Check your plan and billing details.":                            billing,
		`API Error: 400 {"type":"error","error":{"type":"x","message":"` + tooLow + `"}}`: billing,
		`litellm.BadRequestError: AnthropicException - {\"message\": \"` + tooLow:         billing,

		"Not logged in · Please run /login":                      auth,
		"Failed to authenticate. API Error: 401 nope":            auth,
		"AuthenticationError: no":                                auth,
		"Missing environment variable: `KEY`.":                   auth,
		"unexpected status 400 Bad Request: API key not valid.":  auth,
		"You must specify the GEMINI_API_KEY variable.\nUpdate.": auth,
	} {
		got := outcomeOf(Report{Message: message, Resumed: true}, "next")
		if got != want {
			t.Errorf("%q: got %+v, want %+v", message, got, want)
		}
	}
}

func TestA403IsAboutTheLoginOnlyWithASignOfThat(t *testing.T) {
	t.Parallel()
	// Each case is a message, and then its codes.
	for class, cases := range map[turn.Class][][]string{
		turn.ClassInvalid: {
			{""},
			{"Forbidden"},
			{"Your request was blocked."},
			{"Your request was blocked.", "permission_error"},
			{"Failed to authenticate. API Error: 403 Your request was blocked."},
			{"<html>Cloudflare. You have no permission to be here from this IP address</html>"},
			{"No.", "content_blocked"},
			{"No.", "some_new_filter"},
			{"This request violates our Terms of Service"},
			{"Provider returned error"},
			{"Permission denied", "forbidden", "content_policy_violation"},
		},
		turn.ClassAuth: {
			{"Your API key has been blocked."},
			{"OAuth token has been revoked."},
			{"The caller does not have permission"},
			{"Request not allowed", "forbidden"},
			{"The API has not been used in project 1 before", "PERMISSION_DENIED"},
			{"User: arn:aws:iam::1:user/a is not authorized to perform: bedrock:InvokeModel"},
			{"No.", "unsupported_country_region_territory", "request_forbidden"},
			{"No.", "forbidden", "invalid_api_key"},
		},
		turn.ClassRateLimit: {{"Key limit exceeded (monthly limit)."}},
	} {
		for _, c := range cases {
			got := outcomeOf(Report{Status: 403, Message: c[0], Codes: c[1:]})
			if got != (outcome{class: class}) {
				t.Errorf("%q: got %+v, want %s", c, got, class)
			}
		}
	}
}
