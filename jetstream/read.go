package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

const (
	statusHeader     = "Status"
	statusNotFound   = "404"
	statusEndOfBatch = "204"

	batchMessages = 1000
	batchBytes    = 2 << 20
)

// selector is the body of JetStream's get request. Seq alone picks that message. Last picks the last message of a
// subject. Next picks the first message at or after Seq that matches a filter, and Batch asks for that many of them.
type selector struct {
	Seq      uint64 `json:"seq,omitempty"`
	Last     string `json:"last_by_subj,omitempty"`
	Next     string `json:"next_by_subj,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	MaxBytes int    `json:"max_bytes,omitempty"`
}

func (s *Store) request(ctx context.Context, subject string, body []byte) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	reply, err := s.conn.RequestWithContext(ctx, subject, body)
	s.health.noteRequest(subject, err)
	if err != nil {
		return nil, fmt.Errorf("ask NATS: %w", err)
	}
	return reply, nil
}

// hasOneCopy reports whether the only copy of each stream is the leader's, which makes the cheaper direct reads exact.
// On a cluster it never does, since a dispatcher may add replicas at any moment.
func (s *Store) hasOneCopy() bool { return s.unreplicated.Load() && s.isStandalone() }

// get reads one message from the stream's leader, since another replica may not yet have a write that was just
// acknowledged. It returns lanes.ErrAbsent if there is no such message.
func (s *Store) get(ctx context.Context, area area, which selector) (message, error) {
	if s.hasOneCopy() {
		return s.getFromReplica(ctx, area, which)
	}
	reply, err := s.request(ctx, "$JS.API.STREAM.MSG.GET."+s.stream(area), encode(which))
	if err != nil {
		return message{}, err
	}
	var response struct {
		Error   *natsjs.APIError `json:"error"`
		Message struct {
			Subject string    `json:"subject"`
			Seq     uint64    `json:"seq"`
			Header  []byte    `json:"hdrs"`
			Data    []byte    `json:"data"`
			Time    time.Time `json:"time"`
		} `json:"message"`
	}
	if err := turn.Unmarshal(reply.Data, &response); err != nil {
		return message{}, fmt.Errorf("read %s: %w", s.stream(area), err)
	}
	if response.Error != nil {
		s.health.note("read "+s.stream(area), response.Error)
		if response.Error.ErrorCode == natsjs.JSErrCodeMessageNotFound {
			return message{}, lanes.ErrAbsent
		}
		return message{}, fmt.Errorf("read %s: %w", s.stream(area), response.Error)
	}
	s.health.note("read "+s.stream(area), nil)
	stored := response.Message
	header, _ := nats.DecodeHeadersMsg(stored.Header) // Without headers the message fails its check.
	return message{subject: stored.Subject, seq: stored.Seq, at: stored.Time, header: header, data: stored.Data}, nil
}

// getLast reads, from the leader, the last message of the area's subject that ends in tail.
func (s *Store) getLast(ctx context.Context, area area, tail string) (message, error) {
	return s.get(ctx, area, selector{Last: s.subject(area, tail)})
}

// getFromReplica reads one message from any replica. That is cheaper than get, but may miss the latest writes.
func (s *Store) getFromReplica(ctx context.Context, area area, which selector) (message, error) {
	reply, err := s.request(ctx, s.directSubject(area), encode(which))
	if err != nil {
		return message{}, err
	}
	return directMessage(reply)
}

// getImmutable reads a message that never changes once it is written. Any replica's copy will do, so it asks the leader
// only if the replica has none.
func (s *Store) getImmutable(ctx context.Context, area area, which selector) (message, error) {
	found, err := s.getFromReplica(ctx, area, which)
	if err != nil && !s.hasOneCopy() {
		return s.get(ctx, area, which)
	}
	return found, err
}

func (s *Store) directSubject(area area) string { return "$JS.API.DIRECT.GET." + s.stream(area) }

// directMessage parses a replica's reply to a direct get.
func directMessage(reply *nats.Msg) (message, error) {
	switch status := reply.Header.Get(statusHeader); status {
	case "":
	case statusNotFound:
		return message{}, lanes.ErrAbsent
	default:
		return message{}, fmt.Errorf("read from NATS: status %s %s", status, reply.Header.Get("Description"))
	}
	// The server adds its headers after any stored ones of the same name.
	last := func(name string) string {
		values := append([]string{""}, reply.Header[name]...)
		return values[len(values)-1]
	}
	seq, seqErr := strconv.ParseUint(last(natsjs.SequenceHeader), 10, 64)
	at, timeErr := time.Parse(time.RFC3339Nano, last(natsjs.TimeStampHeaer))
	found := message{subject: last(natsjs.SubjectHeader), seq: seq, at: at, header: reply.Header, data: reply.Data}
	return found, cmp.Or(seqErr, timeErr)
}

// scan yields the messages that match a filter, from a sequence on. It reads in batches from any replica, so it is fast
// but may miss the latest writes. It stops after an error.
func (s *Store) scan(ctx context.Context, area area, filter string, from uint64) iter.Seq2[message, error] {
	return func(yield func(message, error) bool) {
		which := selector{Seq: max(from, 1), Next: s.subject(area, filter), Batch: batchMessages, MaxBytes: batchBytes}
		for {
			batch, more, err := s.getBatch(ctx, area, which)
			s.health.note("scan "+s.stream(area), err)
			if err != nil {
				yield(message{}, fmt.Errorf("scan %s: %w", s.stream(area), err))
				return
			}
			for _, found := range batch {
				if !yield(found, nil) {
					return
				}
				which.Seq = found.seq + 1
			}
			if !more {
				return
			}
		}
	}
}

// getBatch reads one batch from any replica, and reports whether more messages match.
func (s *Store) getBatch(ctx context.Context, area area, which selector) (batch []message, more bool, err error) {
	// For each batch the server counts the messages that match, subject by subject unless the filter is ">".
	if which.Next == s.subject(area, ">") {
		which.Next = ">"
	}
	replies := make(chan *nats.Msg, which.Batch+1)
	inbox, err := s.conn.ChanSubscribe(s.conn.NewInbox(), replies)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = inbox.Unsubscribe() }() // Fails only if the connection is closed.
	if err := s.conn.PublishRequest(s.directSubject(area), inbox.Subject, encode(which)); err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
	defer cancel()
	for {
		var reply *nats.Msg
		select {
		case reply = <-replies:
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
		if reply.Header.Get(statusHeader) == statusEndOfBatch {
			return batch, len(batch) > 0 && reply.Header.Get("Nats-Num-Pending") != "0", nil
		}
		found, err := directMessage(reply)
		if errors.Is(err, lanes.ErrAbsent) {
			return batch, false, nil
		} else if err != nil {
			return nil, false, err
		}
		batch = append(batch, found)
	}
}

// walk yields the messages that match a filter and lie after a sequence. It reads them one by one from the leader, so
// it is slower than scan but misses nothing. It stops after an error.
func (s *Store) walk(ctx context.Context, area area, filter string, after uint64) iter.Seq2[message, error] {
	return func(yield func(message, error) bool) {
		for {
			found, err := s.get(ctx, area, selector{Seq: after + 1, Next: s.subject(area, filter)})
			if errors.Is(err, lanes.ErrAbsent) {
				return
			}
			wantsMore := yield(found, err)
			if !wantsMore || err != nil {
				return
			}
			after = found.seq
		}
	}
}
