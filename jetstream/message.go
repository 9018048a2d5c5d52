package jetstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// codeWriteInFlight is a cluster's answer to a conditional write while another to the subject is being replicated.
const codeWriteInFlight natsjs.ErrorCode = 10164

// message is a stored record.
type message struct {
	subject string
	seq     uint64
	at      time.Time
	header  nats.Header
	data    []byte
}

// received returns a message that came through a subscription, and so has no sequence or time.
func received(msg *nats.Msg) message {
	return message{subject: msg.Subject, header: msg.Header, data: msg.Data}
}

func (m message) malformed(cause error) error {
	return fmt.Errorf("%.200s at %d: %w: %w", m.subject, m.seq, lanes.ErrMalformed, cause)
}

// decode parses a record that is one JSON value. It takes both results of a read, so that it can wrap the call, and
// returns the read's error if there is one.
func decode[T any](m message, err error) (value T, _ error) {
	if err == nil {
		err = m.checkUpTo(newestFormatOf(value))
	}
	if err != nil {
		return value, err
	}
	if err := turn.Unmarshal(m.data, &value); err != nil {
		return value, m.malformed(err)
	}
	return value, nil
}

// encode returns the JSON of one of our own record types. Those can always be encoded, so a failure is a bug and
// panics.
func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("encode a %T: %v", value, err))
	}
	return data
}

// expecting makes a write succeed only if the subject's last message is at seq. With 0, the subject must be empty.
func expecting(seq uint64, msg *nats.Msg) *nats.Msg {
	msg.Header.Set(natsjs.ExpectedLastSubjSeqHeader, strconv.FormatUint(seq, 10))
	return msg
}

var errWriteInFlight = errors.New("another write to the subject is in flight")

// put stores a message and returns its sequence. If a conditional write loses, the error is lanes.ErrConflict.
func (s *Store) put(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	ack, err := s.api.PublishMsg(ctx, msg, natsjs.WithRetryAttempts(0))
	if err == nil {
		return ack.Sequence, nil
	}
	if refusal, refused := errors.AsType[*natsjs.APIError](err); refused {
		switch refusal.ErrorCode {
		case natsjs.JSErrCodeStreamWrongLastSequence:
			return 0, lanes.ErrConflict
		case codeWriteInFlight:
			// The other write may yet fail, so this is not a conflict. The caller tries again.
			return 0, errWriteInFlight
		default:
		}
	}
	return 0, fmt.Errorf("write to NATS: %w", err)
}
