package retry

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
)

func TestReporterWarnsOfLastingFailuresAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		reporter := NewReporter(zerolog.New(&log), "still failing")
		reporter.Note("hiccup", errors.New("once"))
		reporter.Note("hiccup", nil)
		end := time.Now().Add(time.Minute)
		err := reporter.Do(t.Context(), "write", func() error {
			reporter.Note("read", nil)
			if time.Now().Before(end) {
				return errors.New("no room")
			}
			return nil
		})
		got := log.String()
		if err != nil || strings.Count(got, "no room") != 4 || strings.Count(got, "working again") != 1 {
			t.Errorf("after %v, the log has:\n%s", err, got)
		}
		permanent := Permanent("denied")
		if err := reporter.Do(t.Context(), "write", func() error { return permanent }); !errors.Is(err, permanent) {
			t.Errorf("a permanent error became %v", err)
		}
	})
}
