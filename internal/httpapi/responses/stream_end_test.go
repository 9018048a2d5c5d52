package responses

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/testkit/check"
)

func TestAnEndingIsSentToACallerWhoseNumberIsPastIt(t *testing.T) {
	t.Parallel()
	const next = 6
	for count := 1; count <= 2; count++ {
		x := httpio.NewExchange(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		after := next + count
		reply := newStreamedReply(x, httpio.ChatHeaders{}, describer{}, after)
		reply.events.next = next
		reply.queueEnding(make([]event, count)...)
		check.Equal(t, reply.events.next, after+1+count)
	}
}
