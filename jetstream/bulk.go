package jetstream

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
)

// This file reads and writes whole streams, for backups and restores.

const (
	noEnd = math.MaxUint64
	// A bulk writer waits for acknowledgements when this many messages or bytes are on their way.
	windowMessages = 256
	windowBytes    = 4 << 20
	// fillerTail ends the subject of the messages that take the place of removed ones.
	fillerTail = "filler"
	// fillersPerPurge bounds the room that fillers take, and the time of a purge.
	fillersPerPurge = 20_000
)

// throughOutages repeats a call for up to outageWait. It gives up at once if NATS has denied the login something.
func throughOutages[T any](ctx context.Context, s *Store, call func() (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, outageWait)
	defer cancel()
	return retry.Value(ctx, func() (T, error) {
		value, err := call()
		if denied := s.checkPermitted(); err != nil && denied != nil {
			return value, denied
		}
		return value, err
	})
}

// doThroughOutages is throughOutages for a call that returns only an error.
func (s *Store) doThroughOutages(ctx context.Context, call func() error) error {
	_, err := throughOutages(ctx, s, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// checkPermitted returns an error if NATS has denied a subject to this login. The call that met that only timed out.
func (s *Store) checkPermitted() error {
	if err := s.conn.LastError(); errors.Is(err, nats.ErrPermissionViolation) {
		return retry.Permanent(err.Error() + "; log in as a user with the rights of `backup` in deploy/nats.conf")
	}
	return nil
}

// streamState returns the counts and sequences of a stream. A missing stream counts as empty.
func (s *Store) streamState(ctx context.Context, area area) (natsjs.StreamState, error) {
	return throughOutages(ctx, s, func() (natsjs.StreamState, error) {
		info, err := s.info(ctx, area)
		if errors.Is(err, natsjs.ErrStreamNotFound) {
			return natsjs.StreamState{}, nil
		} else if err != nil {
			return natsjs.StreamState{}, err
		}
		return info.State, nil
	})
}

// readRange visits an area's messages from one sequence through another. It reads in batches from any replica, and lets
// only the leader say that there are no more.
func (s *Store) readRange(ctx context.Context, area area, from, through uint64, visit func(message) error) error {
	everything := s.subject(area, ">")
	for more := true; more && from <= through; {
		batch, err := throughOutages(ctx, s, func() ([]message, error) {
			which := selector{Seq: from, Next: everything, Batch: batchMessages, MaxBytes: batchBytes}
			batch, _, err := s.getBatch(ctx, area, which)
			if err != nil || len(batch) > 0 {
				return batch, err
			}
			next, err := s.get(ctx, area, selector{Seq: from, Next: everything})
			if errors.Is(err, lanes.ErrAbsent) {
				return nil, nil
			}
			return []message{next}, err
		})
		if err != nil {
			return fmt.Errorf("read %s: %w", s.stream(area), err)
		}
		for _, found := range batch {
			if found.seq > through {
				return nil
			}
			if err := visit(found); err != nil {
				return err
			}
			from = found.seq + 1
		}
		more = len(batch) > 0
	}
	return nil
}

// bulkWriter fills a stream that nobody else writes to, without waiting for each message.
type bulkWriter struct {
	store *Store
	area  area
	// next is the sequence that the next message gets. It is 0 before the first.
	next         uint64
	pending      []natsjs.PubAckFuture
	pendingBytes int
	fillers      int
	// answers says that the stream has answered a write.
	answers bool
}

// startAt replaces the stream with an empty one whose first message gets the given sequence.
func (w *bulkWriter) startAt(ctx context.Context, seq uint64) error {
	s := w.store
	info, err := throughOutages(ctx, s, func() (*natsjs.StreamInfo, error) { return s.info(ctx, w.area) })
	if err != nil {
		return err
	}
	config := info.Config
	config.FirstSeq = seq
	w.next = seq
	if err := s.deleteStream(ctx, config.Name); err != nil {
		return err
	}
	return s.createStream(ctx, config)
}

// writeAt stores a message at a sequence, which must be higher than any before.
func (w *bulkWriter) writeAt(ctx context.Context, seq uint64, msg *nats.Msg) error {
	if err := w.skipTo(ctx, seq); err != nil {
		return err
	}
	return w.write(ctx, msg)
}

// skipTo makes seq the sequence of the next message. NATS lets a client choose only a stream's first sequence, so later
// gaps are made by writing fillers and purging them.
func (w *bulkWriter) skipTo(ctx context.Context, seq uint64) error {
	if w.next == 0 {
		return w.startAt(ctx, seq)
	}
	for w.next < seq {
		if err := w.write(ctx, &nats.Msg{Subject: w.store.subject(w.area, fillerTail)}); err != nil {
			return err
		}
		w.fillers++
		if w.fillers == fillersPerPurge {
			if err := w.finish(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// write stores a message at the next sequence.
func (w *bulkWriter) write(ctx context.Context, msg *nats.Msg) error {
	if err := w.awaitStream(ctx); err != nil {
		return err
	}
	future, err := w.store.api.PublishMsgAsync(msg)
	if err != nil {
		return fmt.Errorf("write to %s: %w", w.store.stream(w.area), err)
	}
	w.next++
	w.pending = append(w.pending, future)
	w.pendingBytes += len(msg.Data)
	if len(w.pending) < windowMessages && w.pendingBytes < windowBytes {
		return nil
	}
	return w.flush(ctx)
}

// awaitStream returns once the stream takes writes. On a cluster a new stream may not do so at once, and the client
// would send the first messages again after later ones had taken their sequences.
func (w *bulkWriter) awaitStream(ctx context.Context) error {
	if w.answers {
		return nil
	}
	s := w.store
	err := s.doThroughOutages(ctx, func() error {
		// The condition never holds, so nothing is stored.
		_, err := s.put(ctx, expecting(math.MaxInt32, record(s.subject(w.area, fillerTail), nil)))
		if errors.Is(err, lanes.ErrConflict) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("write to %s: %w", s.stream(w.area), err)
	}
	w.answers = true
	return nil
}

// flush returns once every message is stored at the sequence that was meant for it.
func (w *bulkWriter) flush(ctx context.Context) (err error) {
	timeout := time.After(outageWait)
	for index, future := range w.pending {
		wanted := w.next - uint64(len(w.pending)-index)
		select {
		case ack := <-future.Ok():
			if ack.Sequence != wanted {
				err = fmt.Errorf("record %d was stored as %d", wanted, ack.Sequence)
			}
		case err = <-future.Err():
		case <-timeout:
			err = errors.Join(nats.ErrTimeout, w.store.checkPermitted())
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("write to %s: %w", w.store.stream(w.area), err)
		}
	}
	w.pending, w.pendingBytes = nil, 0
	return nil
}

// finish is flush, and also removes the fillers.
func (w *bulkWriter) finish(ctx context.Context) error {
	if err := w.flush(ctx); err != nil || w.fillers == 0 {
		return err
	}
	w.fillers = 0
	return w.store.doThroughOutages(ctx, func() error { return w.store.purge(ctx, w.area, fillerTail, 0) })
}

func (s *Store) createStream(ctx context.Context, config natsjs.StreamConfig) error {
	return s.doThroughOutages(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
		defer cancel()
		if _, err := s.api.CreateStream(ctx, config); err != nil {
			return fmt.Errorf("create stream %s: %w", config.Name, err)
		}
		return nil
	})
}

// deleteStream deletes a stream, if it exists.
func (s *Store) deleteStream(ctx context.Context, name string) error {
	return s.doThroughOutages(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, 2*requestWait)
		defer cancel()
		if err := s.api.DeleteStream(ctx, name); err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
			return fmt.Errorf("delete stream %s: %w", name, err)
		}
		return nil
	})
}
