package jetstream

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/lanes"
)

// versionHeader holds the format of every stored record.
const versionHeader = "Turnpike-Version"

// format is the version of one kind of record. Each kind counts by itself, and a record is written in the oldest format
// that can hold it, so an earlier release leaves alone only the records that it would misread.
type format int

const (
	firstFormat format = 1
	// entryWithFirstNeeds is a log entry whose turn or conversation has needs, but only lanes.FirstNeeds. A worker goes
	// by the format alone when it claims a turn, so each later need takes a new one.
	entryWithFirstNeeds format = 2
	// entryWithNeeds is a log entry with any of lanes.KnownNeeds.
	entryWithNeeds format = 3
	// stateWithFirstNeeds and stateWithNeeds are the same for a conversation state.
	stateWithFirstNeeds format = 2
	stateWithNeeds      format = 3
)

func formatOfEntry(entry lanes.Entry) format {
	needs := entry.Needs
	if entry.Conversation != nil {
		needs |= entry.Conversation.Needs
	}
	switch {
	case needs == 0:
		return firstFormat
	case lanes.FirstNeeds.Cover(needs):
		return entryWithFirstNeeds
	default:
		return entryWithNeeds
	}
}

func formatOfState(state lanes.ConversationState) format {
	switch {
	case state.Needs == 0:
		return firstFormat
	case lanes.FirstNeeds.Cover(state.Needs):
		return stateWithFirstNeeds
	default:
		return stateWithNeeds
	}
}

// newestFormatOf returns the latest format that this release reads of a record that is one JSON value.
func newestFormatOf[T any](value T) format {
	if _, isState := any(value).(storedConversation); isState {
		return stateWithNeeds
	}
	return firstFormat
}

// record returns a message to store in its kind's first format.
func record(subject string, data []byte) *nats.Msg { return recordIn(firstFormat, subject, data) }

func recordIn(version format, subject string, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{versionHeader: {strconv.Itoa(int(version))}}}
}

// checkUpTo returns lanes.ErrNewer or lanes.ErrMalformed unless the message is in that format or an earlier one.
func (m message) checkUpTo(newest format) error {
	version, _ := strconv.Atoi(m.header.Get(versionHeader)) // Anything but a number counts as 0.
	switch {
	case format(version) > newest:
		return fmt.Errorf("%s has format %d: %w; upgrade this process", m.subject, version, lanes.ErrNewer)
	case format(version) < firstFormat:
		return m.malformed(errors.New("it has no format version"))
	default:
		return nil
	}
}
