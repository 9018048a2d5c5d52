package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/internal/transfer"
	"github.com/turnpike/turnpike/turn"
)

const (
	// replyWait outlasts a leader election, through which a dispatcher keeps trying.
	replyWait = 12 * time.Second
	// pieceWait is added for each piece of a large request, so that it is not sent again while it is being stored.
	pieceWait = 4 * time.Second
	// absenceWait bridges a reconnect or a dispatcher's restart, and still reports an outage quickly.
	absenceWait = 2 * time.Second
	retryPause  = 50 * time.Millisecond
)

// call sends one request and decodes its reply. Either of them travels in pieces if it is large.
func call[Reply, Request any](ctx context.Context, c *Client, name turn.Call, request Request) (Reply, error) {
	var reply Reply
	body, inPieces, err := tryCall(ctx, c, name, request)
	// Pieces are not synced, so a server that has crashed may have lost one.
	if inPieces && err != nil && turn.AsRefusal(err).Code == turn.CodeNotFound {
		body, _, err = tryCall(ctx, c, name, request)
	}
	if err != nil {
		return reply, err
	}
	if err := turn.Unmarshal(body, &reply); err != nil {
		return reply, fmt.Errorf("decode the reply to %s: %w", name, err)
	}
	return reply, nil
}

// tryCall returns the whole body of the reply, and whether that or the request was cut into pieces.
func tryCall[Request any](
	ctx context.Context, c *Client, name turn.Call, request Request,
) (body []byte, inPieces bool, _ error) {
	encoded, size, err := encode(request)
	if err != nil {
		return nil, false, turn.Refuse(turn.CodeInvalid, "encode the request: %v", err)
	}
	if body, err = c.message(ctx, encoded, size); err != nil {
		return nil, false, err
	}
	retryWindow := replyWait + time.Duration(size/turn.PieceBytes)*pieceWait
	body, err = c.exchange(ctx, name, body, retryWindow)
	if stored, ok := turn.ParseTransfer(body); ok {
		body, err = c.download(ctx, stored)
		return body, true, err
	}
	return body, size > turn.PieceBytes, err
}

// encode returns a request's JSON, and the size of that.
func encode[Request any](request Request) (io.Reader, int, error) {
	if submitted, ok := any(request).(turn.Request); ok {
		return submitted.JSON()
	}
	body, err := json.Marshal(request)
	return bytes.NewReader(body), len(body), err
}

// message returns a body that fits in one message. A larger one it uploads, and returns what to send in its place.
func (c *Client) message(ctx context.Context, body io.Reader, size int) ([]byte, error) {
	if size <= turn.PieceBytes {
		whole := make([]byte, size)
		_, err := io.ReadFull(body, whole)
		return whole, err
	}
	uploaded := turn.Transfer{Name: rand.Text(), Pieces: transfer.Count(size)}
	err := transfer.Split(body, size, func(index int, data []byte) error {
		_, err := c.exchangePiece(ctx, turn.CallUpload, turn.Piece{Name: uploaded.Name, Index: index, Data: data})
		return err
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(uploaded)
}

func (c *Client) download(ctx context.Context, stored turn.Transfer) ([]byte, error) {
	const longestLikelyReply = 128 << 20
	var body bytes.Buffer
	err := transfer.Join(&body, stored.Pieces, longestLikelyReply, func(index int) ([]byte, error) {
		piece, err := c.exchangePiece(ctx, turn.CallDownload, turn.Piece{Name: stored.Name, Index: index})
		return piece.Data, err
	})
	return body.Bytes(), err
}

// exchangePiece is call for one piece, which is never cut again.
func (c *Client) exchangePiece(ctx context.Context, name turn.Call, piece turn.Piece) (turn.Piece, error) {
	body, err := json.Marshal(piece)
	if err != nil {
		return turn.Piece{}, err
	}
	if body, err = c.exchange(ctx, name, body, replyWait); err != nil {
		return turn.Piece{}, err
	}
	var reply turn.Piece
	err = turn.Unmarshal(body, &reply)
	return reply, err
}

// exchange sends one message and returns the body of its reply. Since every call is safe to repeat, it asks again
// within retryWindow if a dispatcher dies or stalls, and waits twice as long each time.
func (c *Client) exchange(ctx context.Context, name turn.Call, body []byte, retryWindow time.Duration) ([]byte, error) {
	started := time.Now()
	wait := retryWindow / 4
	for {
		reply, err := c.request(ctx, name, body, wait)
		waited := time.Since(started)
		switch {
		case err == nil:
			return replyBody(reply)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, context.DeadlineExceeded) && waited < retryWindow:
			wait = min(2*wait, retryWindow-waited)
		case waited < absenceWait && !c.conn.IsClosed():
			retry.Sleep(ctx, retryPause)
		default:
			return nil, c.explainNoReply(name, err)
		}
	}
}

func (c *Client) explainNoReply(name turn.Call, err error) error {
	switch {
	case !c.conn.IsConnected():
		return turn.Refuse(turn.CodeUnavailable,
			"NATS is unreachable; check that it runs and that TURNPIKE_NATS_URL is right")
	case errors.Is(err, nats.ErrNoResponders):
		return turn.Refuse(turn.CodeUnavailable, "no dispatcher serves the namespace %q; start one", c.namespace)
	default:
		return turn.Refuse(turn.CodeUnavailable,
			"no reply to %s (%v); check the dispatcher, and that this NATS user may call it as %q",
			name, err, c.account)
	}
}

func (c *Client) request(ctx context.Context, name turn.Call, body []byte, wait time.Duration) (*nats.Msg, error) {
	// A request buffered during an outage would be carried out long after its caller was told that it failed.
	if !c.conn.IsConnected() {
		return nil, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return c.conn.RequestWithContext(ctx, name.Subject(c.namespace, c.account), body)
}

func replyBody(reply *nats.Msg) ([]byte, error) {
	if reply.Header.Get(micro.ErrorCodeHeader) == "" {
		return reply.Data, nil
	}
	var refused turn.Refused
	if err := json.Unmarshal(reply.Data, &refused); err != nil || refused.Refusal == nil {
		return nil, turn.Refuse(turn.CodeUnavailable, "%s", reply.Header.Get(micro.ErrorHeader))
	}
	return nil, refused.Refusal
}
