package httpio

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pacedSender is both ends of a request whose body arrives a kilobyte at a time.
type pacedSender struct {
	http.ResponseWriter
	left     int
	pause    time.Duration
	deadline time.Time
}

func (s *pacedSender) SetReadDeadline(deadline time.Time) error {
	s.deadline = deadline
	return nil
}

func (s *pacedSender) Read(into []byte) (int, error) {
	time.Sleep(s.pause)
	if time.Now().After(s.deadline) {
		return 0, os.ErrDeadlineExceeded
	}
	if s.left == 0 {
		return 0, io.EOF
	}
	count := min(len(into), s.left, 1<<10)
	s.left -= count
	return count, nil
}

func TestASteadyBodyArrivesAndATrickleDoesNot(t *testing.T) {
	const limit = 2 << 20
	for _, test := range []struct {
		size    int
		pause   time.Duration
		refusal string
	}{
		{10, 0, ""},
		{limit, time.Second / 2, ""},
		{limit + 1, 0, "larger than"},
		{limit, 5 * time.Second, "stalled"},
	} {
		for _, length := range []int64{int64(test.size), -1} {
			synctest.Test(t, func(t *testing.T) {
				sender := &pacedSender{left: test.size, pause: test.pause}
				request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", sender)
				request.ContentLength = length
				body, err := NewExchange(sender, request).Body(limit)
				arrived := err == nil && len(body) == test.size && sender.deadline.IsZero()
				refused := err != nil && strings.Contains(err.Error(), test.refusal)
				if test.refusal == "" && !arrived || test.refusal != "" && !refused {
					t.Errorf("%+v with the length %d: got %d bytes and %v", test, length, len(body), err)
				}
			})
		}
	}
}
