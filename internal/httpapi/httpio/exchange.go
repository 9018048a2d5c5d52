// Package httpio holds what the native API and every chat format share on HTTP: reading a body, writing a reply or an
// event stream, turning an error into a status, and the headers of a chat.
package httpio

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/turn"
)

// KeyHeader holds a key that makes a request safe to repeat.
const KeyHeader = "Idempotency-Key"

// A reader that takes less than writeBytes in stallTimeout is disconnected.
const (
	stallTimeout = 30 * time.Second
	writeBytes   = 64 << 10
)

// Exchange is one request and its response.
type Exchange struct {
	Request *http.Request
	// Writer is for setting headers. The body goes through the methods, which do not wait forever for a stalled reader.
	Writer http.ResponseWriter
	// Account is the caller's, once its token has been checked.
	Account string
	// ErrorShape, if set, returns the status and the body of an error in place of the usual ones.
	ErrorShape func(*Problem) (status int, body any)

	control *http.ResponseController
	// ended is done once the handler has returned or the caller has gone.
	ended context.Context
	// These are the exchange's room in the budgets, each nil until it is needed.
	body, arrays, reply *budget.Hold
	makeReply           sync.Once
}

// NewExchange wraps the arguments of an http.Handler.
func NewExchange(writer http.ResponseWriter, request *http.Request) *Exchange {
	x := &Exchange{Writer: writer, control: http.NewResponseController(writer), ended: request.Context()}
	x.Request = request.WithContext(budget.WithReply(request.Context(), x.coverReply))
	return x
}

func (x *Exchange) coverReply(ctx context.Context, size int64) error {
	x.makeReply.Do(func() {
		x.reply = &budget.Hold{Budget: budget.Replies, Account: x.Account}
		context.AfterFunc(x.ended, x.reply.Release)
	})
	return x.reply.Cover(ctx, size)
}

// CoverTurn waits for room to send a turn.
func (x *Exchange) CoverTurn(sent turn.Turn) error {
	return budget.CoverReply(x.Request.Context(), len(sent.Text))
}

func (x *Exchange) begin(status int, contentType string) {
	header := x.Writer.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	x.Writer.WriteHeader(status)
}

func (x *Exchange) write(data []byte) error {
	for piece := range slices.Chunk(data, writeBytes) {
		if err := x.control.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return err
		}
		if _, err := x.Writer.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Send writes a whole response.
func (x *Exchange) Send(status int, contentType string, body []byte) {
	x.Writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	x.begin(status, contentType)
	_ = x.write(body) // The caller has gone, and there is no one else to tell.
}

// Reply sends the result of a call as JSON, or returns the call's error.
func (x *Exchange) Reply(status int, result any, err error) error {
	if err != nil {
		return err
	}
	body, err := turn.Marshal(result)
	if err != nil {
		return err
	}
	x.Send(status, "application/json", append(body, '\n'))
	return nil
}
