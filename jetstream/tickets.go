package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/claimer"
)

const (
	receiptPrefix = "$JS.ACK."
	// newerTicketDelay leaves a ticket in a later format to the workers that can read it.
	newerTicketDelay = time.Second
)

func ticketTail(ticket lanes.Ticket) string {
	return laneToken(ticket.Lane) + "." + strconv.FormatUint(ticket.Seq, 10)
}

// Issue implements lanes.ReleaserStore.
func (s *Store) Issue(ctx context.Context, ticket lanes.Ticket) error {
	_, err := s.put(ctx, expecting(0, record(s.subject(laneArea, ticketTail(ticket)), encode(ticket))))
	if errors.Is(err, lanes.ErrConflict) {
		return nil
	}
	return err
}

// Withdraw implements lanes.ReleaserStore. It deletes the one message, because a purge of its subject makes the lane's
// consumer ignore the return of other tickets, and forget those that were due to be delivered again.
func (s *Store) Withdraw(ctx context.Context, ticket lanes.Ticket) error {
	found, err := s.get(ctx, laneArea, selector{Last: s.subject(laneArea, ticketTail(ticket))})
	if errors.Is(err, lanes.ErrAbsent) {
		return nil
	} else if err != nil {
		return err
	}
	return s.deleteMessage(ctx, laneArea, deletion{Seq: found.seq, KeepBytes: true})
}

func (s *Store) ticket(m message) (lanes.Ticket, error) {
	ticket, err := decode[lanes.Ticket](m, nil)
	if err == nil && (ticket.Turn.Check() != nil || m.subject != s.subject(laneArea, ticketTail(ticket))) {
		err = m.malformed(errors.New("it is not the ticket that its subject names"))
	}
	return ticket, err
}

// SweepTickets removes the malformed tickets and those that spent says are.
func (s *Store) SweepTickets(ctx context.Context, spent func(lanes.Ticket) bool) error {
	for found, err := range s.scan(ctx, laneArea, ">", 0) {
		if err != nil {
			return err
		}
		if ticket, err := s.ticket(found); errors.Is(err, lanes.ErrMalformed) || err == nil && spent(ticket) {
			if err := s.secureDelete(ctx, laneArea, found.seq); err != nil {
				return err
			}
		}
	}
	return nil
}

// lanePuller keeps its inbox subscribed between pulls, so that a late delivery is seen. The client library's consumers are
// no use here: they fetch ahead.
type lanePuller struct {
	conn    *nats.Conn
	inbox   *nats.Subscription
	next    string
	request []byte
	closed  chan struct{}
}

// OpenPuller implements lanes.WorkerStore.
func (s *Store) OpenPuller(lane string, arrive func(*lanes.Delivery)) (claimer.LanePuller, error) {
	inbox, err := s.conn.Subscribe(s.conn.NewInbox(), func(msg *nats.Msg) { arrive(s.delivery(msg)) })
	if err != nil {
		return nil, fmt.Errorf("listen to the lane of %s: %w", lane, err)
	}
	t := &lanePuller{
		conn: s.conn, inbox: inbox, closed: make(chan struct{}),
		next:    "$JS.API.CONSUMER.MSG.NEXT." + s.stream(laneArea) + "." + laneToken(lane),
		request: fmt.Appendf(nil, `{"batch":1,"expires":%d}`, claimer.PullExpiry),
	}
	inbox.SetClosedHandler(func(string) { close(t.closed) })
	return t, nil
}

// delivery returns nil for a status, and for a ticket that it has dealt with because no worker could.
func (s *Store) delivery(msg *nats.Msg) *lanes.Delivery {
	if !strings.HasPrefix(msg.Reply, receiptPrefix) {
		return nil
	}
	ticket, err := s.ticket(message{subject: msg.Subject, header: msg.Header, data: msg.Data})
	delivery := lanes.Delivery{Ticket: ticket, Receipt: msg.Reply}
	if err == nil {
		return &delivery
	}
	if errors.Is(err, lanes.ErrNewer) {
		s.Nak(delivery, newerTicketDelay)
	} else if ackErr := s.Ack(context.Background(), delivery); ackErr != nil {
		err = errors.Join(err, ackErr)
	}
	s.log.Warn().Err(err).Msg("setting a ticket aside")
	return nil
}

func (t *lanePuller) Pull() {
	_ = t.conn.PublishRequest(t.next, t.inbox.Subject, t.request) // A pull that is not answered is sent again.
}

func (t *lanePuller) Close() {
	if !t.conn.IsConnected() || t.inbox.Drain() != nil {
		_ = t.inbox.Unsubscribe() // Nothing can be on its way.
		return
	}
	select {
	case <-t.closed:
	case <-time.After(requestWait):
	}
}

// Ack implements lanes.WorkerStore.
func (s *Store) Ack(ctx context.Context, delivery lanes.Delivery) error {
	_, err := s.request(ctx, delivery.Receipt, []byte("+ACK"))
	return err
}

// Nak implements lanes.WorkerStore.
func (s *Store) Nak(delivery lanes.Delivery, delay time.Duration) {
	if !strings.HasPrefix(delivery.Receipt, receiptPrefix) {
		return
	}
	body := []byte("-NAK")
	if delay > 0 {
		body = fmt.Appendf(body, ` {"delay":%d}`, delay)
	}
	if err := s.conn.Publish(delivery.Receipt, body); err != nil {
		s.log.Debug().Err(err).Msg("a ticket returns to its lane only when its lease ends")
	}
}

// Keep implements lanes.WorkerStore.
func (s *Store) Keep(delivery lanes.Delivery) {
	if err := s.conn.Publish(delivery.Receipt, []byte("+WPI")); err != nil {
		s.log.Debug().Err(err).Msg("a ticket may be delivered again; its receiver will ask this worker first")
	}
}
