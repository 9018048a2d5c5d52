package backends

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

func TestClassifyReadsVendorsWording(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status  int
		message string
		class   turn.Class
		lost    bool
	}{
		{400, "Credit balance is too low", turn.ClassBilling, false},
		{400, "prompt is too long: 250000 tokens", turn.ClassContextOverflow, false},
		{400, "messages: at least one is required", turn.ClassInvalid, false},
		{429, "You exceeded your current quota, please check your plan and billing details.", turn.ClassBilling, false},
		{429, "Please check your plan and billing details. Please retry in 34.5s.", turn.ClassRateLimit, false},
		{0, "API Error: Repeated 529", turn.ClassOverloaded, false},
		{0, "429 Too Many Requests", turn.ClassRateLimit, false},
		{0, "The model `gpt-9` does not exist", turn.ClassModelNotFound, false},
		{0, "wrote 500 lines, then gave up", turn.ClassUnknown, false},
		{0, "No conversation found with session ID: 1", turn.ClassUnknown, true},
		{404, "session abc not found", turn.ClassUnknown, true},
		{0, "Your session has expired. Please log in again.", turn.ClassAuth, false},
		{0, "Session ID 1 is already in use.", turn.ClassUnknown, false},
	} {
		if got := Classify(c.status, c.message); got.Class != c.class || got.SessionLost != c.lost {
			t.Errorf("%q: %s, lost = %t", c.message, got.Class, got.SessionLost)
		}
	}
}

func TestRetryTimeIsReadFromText(t *testing.T) {
	t.Parallel()
	now := time.Date(2027, 1, 2, 16, 0, 0, 0, time.UTC)
	for message, want := range map[string]time.Duration{
		"Please try again in 20s.":                 20 * time.Second,
		"try again in 250ms":                       250 * time.Millisecond,
		"Retry-After: 30":                          30 * time.Second,
		"Your quota will reset after 1h2m3s.":      time.Hour + 2*time.Minute + 3*time.Second,
		"Try again in 2 days 3 hours 5 minutes.":   51*time.Hour + 5*time.Minute,
		"usage limit reached|1798909200":           time.Hour,
		"resets at 2027-01-02T18:00:00Z":           2 * time.Hour,
		"You've hit your limit · resets 3pm (UTC)": 23*time.Hour + time.Minute,
		"Try again at Jan 5th, 2027 4:30 PM.":      72*time.Hour + 31*time.Minute,
		"Try again later.":                         0,
		"try again in 9000 days":                   0,
	} {
		if got := retryTimeIn(message, now); got.IsZero() != (want == 0) || want != 0 && got.Sub(now) != want {
			t.Errorf("%q: %v", message, got)
		}
	}
}

func FuzzClassify(f *testing.F) {
	f.Add(429, "try again in 1h2m, resets 3pm (Europe/Oslo)")
	f.Fuzz(func(t *testing.T, status int, message string) {
		got := Classify(status, message)
		if got.Class == "" || got.Message == "" || len(got.Message) > 2*maxFailureBytes || !utf8.ValidString(got.Message) {
			t.Errorf("got %+v", got)
		}
	})
}
