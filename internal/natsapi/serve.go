// Package natsapi offers a dispatcher as a NATS micro service that speaks plain JSON.
package natsapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/internal/version"
	"github.com/turnpike/turnpike/turn"
)

const (
	// apiVersion is that of the calls, not of the program.
	apiVersion = "1.0.0"
	// callsAtOnce bounds each endpoint by itself, so that a flood of one call holds up no other.
	callsAtOnce = 128
	// waitingCalls bounds one account's calls that wait for memory.
	waitingCalls = 512
	flushWait    = time.Second
)

type server struct {
	conn            *nats.Conn
	service         *dispatcher.Service
	log             zerolog.Logger
	maxRequestBytes int64

	// mutex guards stopped, so that no call is added to calls once stop waits for them.
	mutex   sync.Mutex
	stopped bool
	calls   sync.WaitGroup
}

// Serve answers calls until stop, which returns once the calls under way are answered.
func Serve(
	conn *nats.Conn, service *dispatcher.Service, settings settings.Settings, log zerolog.Logger,
) (stop func(), err error) {
	// The library installs an error handler that stops the service when a subscription overflows. A dispatcher must
	// outlast a flood, so the connection gets its own handler back.
	reportError := conn.ErrorHandler()
	api, err := micro.AddService(conn, micro.Config{
		Name: settings.Namespace, Version: apiVersion, Description: "Turnpike's dispatcher",
		Metadata: map[string]string{"release": version.String()},
	})
	if err != nil {
		return nil, fmt.Errorf("offer the NATS API: %w", err)
	}
	conn.SetErrorHandler(reportError)

	s := &server{
		conn: conn, service: service, log: log, maxRequestBytes: settings.Limits.RequestBytes(),
	}
	for call, handler := range s.handlers() {
		subject := micro.WithEndpointSubject(call.Subject(settings.Namespace, "*"))
		if err := api.AddEndpoint(string(call), s.endpoint(call, handler), subject); err != nil {
			s.stop(api)
			return nil, fmt.Errorf("offer the NATS API: %w", err)
		}
	}
	_ = conn.FlushTimeout(flushWait) // If NATS is away, the subscriptions are made when it reconnects.
	return func() { s.stop(api) }, nil
}

func (s *server) stop(api micro.Service) {
	if err := api.Stop(); err == nil {
		_ = s.conn.FlushTimeout(flushWait) // A call that is missed here is repeated by its caller.
	}
	s.mutex.Lock()
	s.stopped = true
	s.mutex.Unlock()
	s.calls.Wait()
}

// endpoint answers each request in a goroutine of its own, since NATS delivers a subscription's messages one by one.
func (s *server) endpoint(call turn.Call, handler handler) micro.HandlerFunc {
	semaphore := make(chan struct{}, callsAtOnce)
	return func(request micro.Request) {
		account := strings.Split(request.Subject(), ".")[2] // The subject is NAMESPACE.api.ACCOUNT.CALL.
		if !mayReplyTo(request.Reply(), account) {
			s.log.Warn().Str("account", account).Msg("ignoring a call whose reply subject is not the caller's inbox")
			return
		}
		semaphore <- struct{}{}
		answer := func() {
			leave := sync.OnceFunc(func() { <-semaphore })
			defer leave()
			room := newRoom(account, call, len(request.Data()), leave)
			defer room.release()
			s.answer(request, account, handler, room)
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if s.stopped {
			answer()
		} else {
			s.calls.Go(answer)
		}
	}
}

// mayReplyTo reports whether the reply subject is an inbox of the caller's. With any other subject, a caller could have
// the dispatcher publish where the caller itself may not. A call with no reply subject is carried out and not answered.
func mayReplyTo(reply, account string) bool {
	return reply == "" || strings.HasPrefix(reply, nats.InboxPrefix) ||
		strings.HasPrefix(reply, turn.InboxPrefix(account)+".")
}

func (s *server) answer(request micro.Request, account string, handler handler, room *room) {
	ctx := budget.WithReply(context.Background(), room.reply.Cover)
	body, err := s.call(ctx, account, request.Data(), handler, room)
	if request.Reply() == "" {
		if err != nil {
			s.log.Warn().Str("subject", request.Subject()).Str("code", string(turn.AsRefusal(err).Code)).
				Msg("refused a call that has no reply subject")
		}
		return
	}
	reply := &nats.Msg{Subject: request.Reply(), Data: body}
	if err != nil {
		refusal := turn.AsRefusal(err)
		reply.Data, _ = json.Marshal(turn.Refused{Refusal: refusal}) // Two strings always have a JSON form.
		reply.Header = nats.Header{
			micro.ErrorCodeHeader: {strconv.Itoa(refusal.Code.Status())},
			micro.ErrorHeader:     {string(refusal.Code)},
		}
	}
	if err := s.conn.PublishMsg(reply); err != nil {
		s.log.Debug().Err(err).Msg("could not reply to a call")
	}
}

// call runs a handler, joining its request and cutting its reply if they travel in pieces.
func (s *server) call(ctx context.Context, account string, body []byte, handler handler, room *room) ([]byte, error) {
	err := turn.CheckAccount(account)
	if err != nil {
		return nil, err
	}
	if uploaded, ok := turn.ParseTransfer(body); ok {
		size := min(int64(uploaded.Pieces), s.maxRequestBytes/turn.PieceBytes+1) * turn.PieceBytes
		if err := room.body.Cover(ctx, size); err != nil {
			return nil, err
		}
		if body, err = s.joinRequest(ctx, account, uploaded); err != nil {
			return nil, err
		}
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	if err := room.reply.Cover(ctx, room.leastReply); err != nil {
		return nil, err
	}
	reply, err := handler.run(ctx, account, body)
	if err != nil || len(reply) <= turn.PieceBytes || handler.repliesWithPiece {
		return reply, err
	}
	return s.splitReply(ctx, account, reply)
}
