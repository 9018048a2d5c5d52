package backends

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/turnpike/turnpike/turn"
)

func TestWithoutQuotesKeepsWhatTheDriverChanged(t *testing.T) {
	t.Parallel()
	const text = "rate limit, retry in 23h"
	for _, class := range []turn.Class{turn.ClassOverloaded, turn.ClassAuth} {
		failure := Classify(0, text)
		failure.Class = class
		failure.Message += "; log in"
		got := failure.WithoutQuotes(text).WithoutQuotes(text)
		if got.Class != class || !got.RetryAt.IsZero() || got.Message != failure.Message {
			t.Errorf("%s became %+v", class, got)
		}
		failure.RetryAt = time.Now().Add(time.Minute)
		got = failure.WithoutQuotes(text)
		if !got.RetryAt.Equal(failure.RetryAt) {
			t.Errorf("the driver's time became %v", got.RetryAt)
		}
	}
}

func TestWithoutQuotesCanBeToldMoreLater(t *testing.T) {
	t.Parallel()
	first := Classify(0, "out of credits, and too many requests").WithoutQuotes("out of credits")
	second := first.WithoutQuotes("out of credits", "too many requests")
	if first.Class != turn.ClassRateLimit || second.Class != turn.ClassUnknown {
		t.Errorf("got %s, and then %s", first.Class, second.Class)
	}
}

func TestWordsAfterAColonRestNoLoginInAResumedSession(t *testing.T) {
	t.Parallel()
	failure := Classify(0, "cannot handle: out of credits")
	resumed, fresh := failure.InResumedSession().WithoutQuotes("next"), failure.WithoutQuotes("next")
	if resumed.Class != turn.ClassUnknown || fresh.Class != turn.ClassBilling {
		t.Errorf("got %s in a resumed session, and %s in a new one", resumed.Class, fresh.Class)
	}
}

func FuzzClassify(f *testing.F) {
	f.Add(429, "try again in 1h2m, resets 3pm (Europe/Oslo)")
	f.Fuzz(func(t *testing.T, status int, message string) {
		got := Classify(status, message).WithoutQuotes(message[len(message)/2:], "m")
		if got.Class == "" || got.Message == "" || len(got.Message) > 2*maxFailureBytes ||
			!utf8.ValidString(got.Message) {
			t.Errorf("got %+v", got)
		}
	})
}
