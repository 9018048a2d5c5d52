package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/turnpike/turnpike/turn"
)

const (
	// replyWait outlasts a leader election, through which a dispatcher keeps trying.
	replyWait = 12 * time.Second
	// chunkWait is added for each chunk of a large request, which must not be sent again while it is still being stored.
	chunkWait = 4 * time.Second
	// absenceWait bridges a reconnect or a dispatcher's restart, and still reports an outage quickly.
	absenceWait = 2 * time.Second
	retryPause  = 50 * time.Millisecond
)

// call sends one request, moving either body in chunks if it is large.
func call[Reply, Request any](ctx context.Context, c *Client, name turn.Call, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, turn.Refuse(turn.CodeInvalid, "encode the request: %v", err)
	}
	patience := replyWait + time.Duration(len(body)/turn.ChunkBytes)*chunkWait
	if len(body) > turn.ChunkBytes {
		if body, err = c.upload(ctx, body); err != nil {
			return reply, err
		}
	}
	if body, err = c.exchange(ctx, name, body, patience); err != nil {
		return reply, err
	}
	if transfer, isTransfer := turn.ParseTransfer(body); isTransfer {
		if body, err = c.download(ctx, transfer); err != nil {
			return reply, err
		}
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return reply, fmt.Errorf("decode the reply to %s: %w", name, err)
	}
	return reply, nil
}

// upload stores body and returns what to send in its place.
func (c *Client) upload(ctx context.Context, body []byte) ([]byte, error) {
	transfer := turn.Transfer{Name: rand.Text()}
	for data := range slices.Chunk(body, turn.ChunkBytes) {
		if _, err := c.exchangeChunk(ctx, turn.CallUpload, turn.Chunk{Name: transfer.Name, Index: transfer.Chunks, Data: data}); err != nil {
			return nil, err
		}
		transfer.Chunks++
	}
	return json.Marshal(transfer)
}

func (c *Client) download(ctx context.Context, transfer turn.Transfer) ([]byte, error) {
	var body []byte
	for index := range transfer.Chunks {
		chunk, err := c.exchangeChunk(ctx, turn.CallDownload, turn.Chunk{Name: transfer.Name, Index: index})
		if err != nil {
			return nil, err
		}
		body = append(body, chunk.Data...)
	}
	return body, nil
}

func (c *Client) exchangeChunk(ctx context.Context, name turn.Call, chunk turn.Chunk) (reply turn.Chunk, err error) {
	body, err := json.Marshal(chunk)
	if err == nil {
		body, err = c.exchange(ctx, name, body, replyWait)
	}
	if err == nil {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}

// exchange asks again when a dispatcher dies or stalls with the request; every call is safe to repeat.
func (c *Client) exchange(ctx context.Context, name turn.Call, body []byte, patience time.Duration) ([]byte, error) {
	started := time.Now()
	for wait := patience / 4; ; {
		reply, err := c.request(ctx, name, body, wait)
		timedOut := errors.Is(err, context.DeadlineExceeded)
		switch waited := time.Since(started); {
		case err == nil:
			return replyBody(reply)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case timedOut && waited < patience:
			wait = min(2*wait, patience-waited)
		case waited < absenceWait && !c.conn.IsClosed():
			time.Sleep(retryPause)
		case !c.conn.IsConnected():
			return nil, turn.Refuse(turn.CodeUnavailable, "NATS is unreachable; check that it runs and that TURNPIKE_NATS_URL is right")
		case errors.Is(err, nats.ErrNoResponders):
			return nil, turn.Refuse(turn.CodeUnavailable, "no dispatcher serves the namespace %q; start one", c.namespace)
		default:
			return nil, turn.Refuse(turn.CodeUnavailable, "no reply to %s (%v); check the dispatcher, and that this NATS user may call it as %q", name, err, c.account)
		}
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
