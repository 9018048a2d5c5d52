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
	// newerTicketDelay is how long a ticket in a later format stays on its lane after this worker has returned it.
	newerTicketDelay = time.Second
)

// isReceipt reports whether a subject is one on which JetStream takes the acknowledgement of a delivery.
func isReceipt(subject string) bool { return strings.HasPrefix(subject, receiptPrefix) }

// ticketTail gives each ticket a subject of its own, which lets the lane refuse a second copy.
func ticketTail(ticket lanes.Ticket) string {
	return laneToken(ticket.Lane) + "." + strconv.FormatUint(ticket.Seq, 10)
}

// Issue implements scheduler.Store.
func (s *Store) Issue(ctx context.Context, ticket lanes.Ticket) error {
	_, err := s.put(ctx, expecting(0, record(s.subject(laneArea, ticketTail(ticket)), encode(ticket))))
	if errors.Is(err, lanes.ErrConflict) {
		return nil
	}
	return err
}

// Withdraw implements scheduler.Store. It deletes the one message, because a purge of its subject makes the lane's
// consumer ignore the return of other tickets, and forget those that were due to be delivered again.
func (s *Store) Withdraw(ctx context.Context, ticket lanes.Ticket) error {
	found, err := s.getLast(ctx, laneArea, ticketTail(ticket))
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

// SweepTickets removes the tickets that are malformed, and those for which spent returns true.
func (s *Store) SweepTickets(ctx context.Context, spent func(lanes.Ticket) bool) error {
	for found, err := range s.scan(ctx, laneArea, ">", 0) {
		if err != nil {
			return err
		}
		ticket, err := s.ticket(found)
		if errors.Is(err, lanes.ErrMalformed) || err == nil && spent(ticket) {
			if err := s.secureDelete(ctx, laneArea, found.seq); err != nil {
				return err
			}
		}
	}
	return nil
}

// lanePuller asks a lane for one ticket at a time. The client library's consumers do not suit, because they fetch ahead
// and would hold tickets that the worker has no slot for. The inbox stays subscribed between pulls, so that a late
// delivery is still seen.
type lanePuller struct {
	conn    *nats.Conn
	inbox   *nats.Subscription
	next    string
	request []byte
	closed  chan struct{}
}

// OpenPuller implements claimer.Store.
func (s *Store) OpenPuller(lane string, arrive func(*lanes.Delivery)) (claimer.LanePuller, error) {
	inbox, err := s.conn.Subscribe(s.conn.NewInbox(), func(msg *nats.Msg) { arrive(s.delivery(msg)) })
	s.health.note("listen to a lane", err)
	if err != nil {
		return nil, fmt.Errorf("listen to the lane of %s: %w", lane, err)
	}
	p := &lanePuller{
		conn: s.conn, inbox: inbox, closed: make(chan struct{}),
		next:    "$JS.API.CONSUMER.MSG.NEXT." + s.stream(laneArea) + "." + laneToken(lane),
		request: fmt.Appendf(nil, `{"batch":1,"expires":%d}`, claimer.PullExpiry),
	}
	inbox.SetClosedHandler(func(string) { close(p.closed) })
	return p, nil
}

// delivery parses the answer to a pull. It returns nil if that is a status, such as the pull's expiry, or a ticket that
// it cannot read. Such a ticket goes back to its lane if a later release could read it, and is otherwise dropped.
func (s *Store) delivery(msg *nats.Msg) *lanes.Delivery {
	s.health.note("pull a ticket", pullFailure(msg))
	if !isReceipt(msg.Reply) {
		return nil
	}
	ticket, err := s.ticket(received(msg))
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

// pullFailure returns the error that a pull's answer reports. A pull that found no ticket has not failed.
func pullFailure(msg *nats.Msg) error {
	const noMessages, expired = "404", "408"
	status := msg.Header.Get("Status")
	if status == "" || status == noMessages || status == expired {
		return nil
	}
	return fmt.Errorf("NATS answered %s %s", status, msg.Header.Get("Description"))
}

func (p *lanePuller) Pull() {
	_ = p.conn.PublishRequest(p.next, p.inbox.Subject, p.request) // A pull that is not answered is sent again.
}

// Close waits for deliveries that are on their way, so that none is left with a worker that has stopped listening.
func (p *lanePuller) Close() {
	if !p.conn.IsConnected() || p.inbox.Drain() != nil {
		_ = p.inbox.Unsubscribe() // Nothing can be on its way.
		return
	}
	select {
	case <-p.closed:
	case <-time.After(requestWait):
	}
}

// Ack implements claimer.Store.
func (s *Store) Ack(ctx context.Context, delivery lanes.Delivery) error {
	_, err := s.request(ctx, delivery.Receipt, []byte("+ACK"))
	return err
}

// Nak implements claimer.Store.
func (s *Store) Nak(delivery lanes.Delivery, delay time.Duration) {
	if !isReceipt(delivery.Receipt) {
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

// Keep implements claimer.Store. It tells the lane that the work is in progress, which restarts the ticket's lease.
func (s *Store) Keep(delivery lanes.Delivery) {
	if err := s.conn.Publish(delivery.Receipt, []byte("+WPI")); err != nil {
		s.log.Debug().Err(err).Msg("a ticket may be delivered again; its receiver will ask this worker first")
	}
}
