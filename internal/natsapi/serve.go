// Package natsapi offers a dispatcher as a NATS micro service that speaks plain JSON.
package natsapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/rs/zerolog"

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
	// largeCallsAtOnce bounds the memory that uploaded bodies take.
	largeCallsAtOnce = 4
	drainWait        = time.Second
)

type server struct {
	conn       *nats.Conn
	service    *dispatcher.Service
	log        zerolog.Logger
	largeCalls chan struct{}

	mutex   sync.Mutex
	stopped bool
	calls   sync.WaitGroup
}

// Serve answers calls until stop, which returns once the calls under way are answered.
func Serve(conn *nats.Conn, service *dispatcher.Service, settings settings.Settings, log zerolog.Logger) (stop func(), err error) {
	// The library stops a service when one of its subscriptions overflows; a dispatcher must outlast a flood.
	reportError := conn.ErrorHandler()
	api, err := micro.AddService(conn, micro.Config{
		Name: settings.Namespace, Version: apiVersion, Description: "Turnpike's dispatcher", Metadata: map[string]string{"release": version.String()},
	})
	if err != nil {
		return nil, fmt.Errorf("offer the NATS API: %w", err)
	}
	conn.SetErrorHandler(reportError)
	s := &server{conn: conn, service: service, log: log, largeCalls: make(chan struct{}, largeCallsAtOnce)}
	for call, handle := range handlers(service) {
		err = errors.Join(err, api.AddEndpoint(string(call), s.endpoint(handle), micro.WithEndpointSubject(call.Subject(settings.Namespace, "*"))))
	}
	stop = func() {
		if api.Stop() == nil {
			_ = conn.FlushTimeout(drainWait) // Callers repeat a call that goes unanswered.
		}
		s.mutex.Lock()
		s.stopped = true
		s.mutex.Unlock()
		s.calls.Wait()
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("offer the NATS API: %w", err)
	}
	_ = conn.FlushTimeout(drainWait) // The subscriptions follow a reconnect too.
	return stop, nil
}

func (s *server) endpoint(handle handler) micro.HandlerFunc {
	places := make(chan struct{}, callsAtOnce)
	return func(request micro.Request) {
		account := strings.Split(request.Subject(), ".")[2]
		if !mayReplyTo(request.Reply(), account) {
			s.log.Warn().Str("account", account).Msg("ignoring a call whose reply subject is not the caller's inbox")
			return
		}
		places <- struct{}{}
		answer := func() {
			defer func() { <-places }()
			s.answer(request, account, handle)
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

// mayReplyTo keeps a caller from using the dispatcher's rights to write where it has none. A call with no reply
// subject is carried out and not answered.
func mayReplyTo(reply, account string) bool {
	return reply == "" || strings.HasPrefix(reply, nats.InboxPrefix) || strings.HasPrefix(reply, turn.InboxPrefix(account)+".")
}

func (s *server) answer(request micro.Request, account string, handle handler) {
	body, err := s.call(context.Background(), account, request.Data(), handle)
	var headers micro.Headers
	if err != nil {
		refusal := turn.AsRefusal(err)
		body, _ = json.Marshal(turn.Refused{Refusal: refusal}) // Two strings always have a JSON form.
		headers = micro.Headers{micro.ErrorCodeHeader: {strconv.Itoa(refusal.Code.Status())}, micro.ErrorHeader: {string(refusal.Code)}}
	}
	if request.Reply() == "" {
		if err != nil {
			s.log.Warn().Str("subject", request.Subject()).Str("code", string(turn.AsRefusal(err).Code)).Msg("refused a call that has no reply subject")
		}
	} else if err := s.conn.PublishMsg(&nats.Msg{Subject: request.Reply(), Header: nats.Header(headers), Data: body}); err != nil {
		s.log.Debug().Err(err).Msg("could not reply to a call")
	}
}

func (s *server) call(ctx context.Context, account string, body []byte, handle handler) (_ []byte, err error) {
	if err := turn.CheckAccount(account); err != nil {
		return nil, err
	}
	if transfer, isTransfer := turn.ParseTransfer(body); isTransfer {
		s.largeCalls <- struct{}{}
		defer func() { <-s.largeCalls }()
		if body, err = s.service.Gather(ctx, account, transfer); err != nil {
			return nil, err
		}
	}
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	if body, err = handle.run(ctx, account, body); err != nil || len(body) <= turn.ChunkBytes || handle.chunked {
		return body, err
	}
	transfer, err := s.service.Scatter(ctx, account, body)
	if err != nil {
		return nil, err
	}
	return json.Marshal(transfer)
}
