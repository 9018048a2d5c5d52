package httpio

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

// recorder is a ResponseRecorder that takes write deadlines.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetWriteDeadline(time.Time) error { return nil }

func TestAFailedTurnGetsAStatusThatClientsActOn(t *testing.T) {
	t.Parallel()
	soon := time.Now().Add(time.Hour)
	ran, skipped := turn.Attempt{Worker: "w"}, turn.Attempt{}
	acted := turn.Attempt{Worker: "w", SideEffects: true}
	for _, test := range []struct {
		failure turn.Failure
		attempt turn.Attempt
		status  int
		final   bool
	}{
		{turn.Failure{Class: turn.ClassRateLimit, RetryAt: soon}, ran, http.StatusTooManyRequests, false},
		{turn.Failure{Class: turn.ClassOverloaded, RetryAt: soon}, ran, http.StatusServiceUnavailable, false},
		{turn.Failure{Class: turn.ClassBilling, RetryAt: soon}, skipped, http.StatusTooManyRequests, false},
		{turn.Failure{Class: turn.ClassAuth, RetryAt: soon}, skipped, http.StatusBadGateway, false},
		{turn.Failure{Class: turn.ClassUnavailable}, skipped, http.StatusServiceUnavailable, false},
		{turn.Failure{Class: turn.ClassContextOverflow}, ran, http.StatusBadRequest, true},
		{turn.Failure{Class: turn.ClassInterrupted}, acted, http.StatusBadGateway, true},
	} {
		written := recorder{httptest.NewRecorder()}
		test.attempt.Error = &test.failure
		failed := turn.Turn{State: turn.Failed, Error: &test.failure, Attempts: []turn.Attempt{test.attempt}}
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		NewExchange(written, request).Fail(unanswered(failed))
		header := written.Header()
		final := header.Get("X-Should-Retry") == "false"
		hasWait := header.Get("Retry-After") != ""
		if written.Code != test.status || final != test.final || hasWait == test.failure.RetryAt.IsZero() {
			t.Errorf("%+v on %q got %d %v", test.failure, test.attempt.Worker, written.Code, header)
		}
	}
}
