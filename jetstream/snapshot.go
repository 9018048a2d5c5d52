package jetstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// outageWait is how long a backup or a restore tries one step again. It outlasts the election of a leader.
const outageWait = 30 * time.Second

// Record is a stored message as a backup holds it. It names no namespace, so it can be restored into any.
type Record struct {
	// Area and Tail are the parts of the subject that follow the namespace.
	Area   string      `json:"area"`
	Tail   string      `json:"tail"`
	Seq    uint64      `json:"seq"`
	At     time.Time   `json:"at"`
	Header nats.Header `json:"header,omitempty"`
	Data   []byte      `json:"data,omitempty"`
}

// Snapshot is all that a backup holds besides its records.
type Snapshot struct {
	At time.Time `json:"at"`
	// LogEnd, ObjectsEnd and SessionsEnd are the last sequences of those streams.
	LogEnd      uint64        `json:"logEnd"`
	ObjectsEnd  uint64        `json:"objectsEnd"`
	SessionsEnd uint64        `json:"sessionsEnd"`
	Retention   time.Duration `json:"retention"`
	Paused      []string      `json:"paused,omitempty"`
	// WorkerConfigs has the digest of the config of each worker that was up.
	WorkerConfigs []string `json:"workerConfigs,omitempty"`
	// Erased has the conversations that were being erased while the records were read, each with the sequence before
	// which its turns go. The backup may have only parts of those turns, so a restore leaves them out.
	Erased map[turn.ConversationID]uint64 `json:"erased,omitempty"`
}

// snapshotter copies a store that others go on writing to. It takes no lock. The log only grows, apart from erasures,
// so the log up to a sequence is a consistent state once the erasures that overlap the copy are known.
type snapshotter struct {
	store *Store
	// erasures has the accepted sequence of each forget or expiry that had not finished by Snapshot.LogEnd.
	erasures map[turn.ID]uint64
}

// TakeSnapshot passes write the records of the log, then those of the objects, the keys, the hints and the counts.
// With each it passes about how many there are in all. The other streams are left out, because they can be derived
// from these or last only moments.
func (s *Store) TakeSnapshot(ctx context.Context, write func(record Record, total uint64) error) (Snapshot, error) {
	snapshot, err := throughOutages(ctx, s, func() (Snapshot, error) { return s.beginSnapshot(ctx) })
	if err != nil {
		return snapshot, err
	}
	var counts []Record
	// The first try has no time limit, since it may have to count a long log from its start.
	snapshot.LogEnd, counts, err = s.countsAtEnd(ctx)
	if err != nil {
		err = s.doThroughOutages(ctx, func() (err error) {
			snapshot.LogEnd, counts, err = s.countsAtEnd(ctx)
			return err
		})
	}
	if err != nil {
		return snapshot, err
	}
	areas := []area{turnArea, objectArea, keyArea, hintArea}
	ends := map[area]uint64{turnArea: snapshot.LogEnd}
	total := uint64(len(counts))
	// The log's end was read first. Pieces are written before their entry, so the objects' end covers them all.
	for _, area := range areas {
		state, err := s.streamState(ctx, area)
		if err != nil {
			return snapshot, err
		}
		total += state.Msgs
		if area != turnArea {
			ends[area] = state.LastSeq
		}
	}
	snapshot.ObjectsEnd = ends[objectArea]
	copier := snapshotter{store: s, erasures: map[turn.ID]uint64{}}
	for _, area := range areas {
		err := s.readRange(ctx, area, 1, ends[area], func(found message) error {
			if area == turnArea {
				if err := copier.noteErasure(found, snapshot.LogEnd); err != nil {
					return err
				}
			}
			return write(s.recordOf(area, found), total)
		})
		if err != nil {
			return snapshot, err
		}
	}
	for _, count := range counts {
		if err := write(count, total); err != nil {
			return snapshot, err
		}
	}
	sessions, err := s.streamState(ctx, sessionArea)
	if err != nil {
		return snapshot, err
	}
	snapshot.SessionsEnd = sessions.LastSeq
	snapshot.Erased, err = copier.erasedMeanwhile(ctx, snapshot.LogEnd)
	return snapshot, err
}

func (s *Store) beginSnapshot(ctx context.Context) (snapshot Snapshot, err error) {
	if err := s.CheckLog(ctx); errors.Is(err, ErrNoLog) {
		return snapshot, errNothingToBackUp
	}
	if err := s.CheckNotRestoring(ctx); err != nil {
		return snapshot, err
	}
	if snapshot.Retention, err = s.Retention(ctx); err != nil {
		return snapshot, err
	}
	if snapshot.Paused, err = s.pausedLanes(ctx); err != nil {
		return snapshot, err
	}
	// The workers are read before the log's end, so that one which has left can have run nothing beyond that end.
	if snapshot.WorkerConfigs, err = s.workerConfigs(ctx); err != nil {
		return snapshot, err
	}
	snapshot.At = time.Now()
	return snapshot, nil
}

// workerConfigs returns the config digest of each worker whose lease has not run out by the store's clock.
func (s *Store) workerConfigs(ctx context.Context) (digests []string, _ error) {
	stream, err := s.info(ctx, heartbeatArea)
	if err != nil {
		return nil, err
	}
	for found, err := range s.scan(ctx, heartbeatArea, "*", 0) {
		if err != nil {
			return nil, err
		}
		heartbeat, err := s.storedHeartbeat(found, nil)
		if err == nil && heartbeat.Worker && !heartbeat.Gone && stream.TimeStamp.Sub(found.at) < heartbeat.Lease {
			digests = append(digests, heartbeat.ConfigState().Digest)
		}
	}
	return digests, nil
}

var errNothingToBackUp = retry.Permanent(
	"there is no store to back up; check TURNPIKE_NAMESPACE, and TURNPIKE_DATA_DIR or TURNPIKE_NATS_URL")

func (s *Store) pausedLanes(ctx context.Context) (names []string, _ error) {
	all, err := s.Lanes(ctx)
	for _, lane := range all {
		if lane.Paused {
			names = append(names, lane.Name)
		}
	}
	return names, err
}

// recordOf drops the headers of NATS. They describe the read, or were conditions of the write.
func (s *Store) recordOf(area area, found message) Record {
	maps.DeleteFunc(found.header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-") })
	return Record{
		Area: string(area), Tail: s.tail(area, found.subject), Seq: found.seq, At: found.at,
		Header: found.header, Data: found.data,
	}
}

func (c snapshotter) noteErasure(found message, logEnd uint64) error {
	event, err := c.store.logEvent(found)
	switch {
	case errors.Is(err, lanes.ErrNewer):
		return err
	case !event.Op.Erases():
	case event.Kind == lanes.Accepted:
		c.erasures[event.ID] = event.Seq
	case event.Kind == lanes.Finished && event.Seq <= logEnd:
		delete(c.erasures, event.ID)
	}
	return nil
}

// erasedMeanwhile returns Snapshot.Erased. It must be called after the last record was read. An erasure is accepted
// before it removes anything, so the log then names every one that can have overlapped the copy.
func (c snapshotter) erasedMeanwhile(ctx context.Context, logEnd uint64) (map[turn.ConversationID]uint64, error) {
	s := c.store
	// A later forget may erase an earlier one before that is read, so this reads on to the log's very end.
	err := s.readRange(ctx, turnArea, logEnd+1, noEnd, func(found message) error {
		return c.noteErasure(found, logEnd)
	})
	if err != nil {
		return nil, err
	}
	erased := map[turn.ConversationID]uint64{}
	for _, id := range slices.Sorted(maps.Keys(c.erasures)) {
		erases, err := throughOutages(ctx, s, func() (bool, error) { return c.takesEffect(ctx, id) })
		if err != nil {
			return nil, err
		}
		if erases {
			erased[id.Conversation()] = max(erased[id.Conversation()], c.erasures[id])
		}
	}
	return erased, nil
}

// takesEffect reports whether a forget or an expiry has erased its conversation, or is going to.
func (c snapshotter) takesEffect(ctx context.Context, id turn.ID) (bool, error) {
	last, err := c.store.Last(ctx, id)
	switch {
	case errors.Is(err, lanes.ErrAbsent):
		return true, nil // A later one has erased even this.
	case err != nil:
		return false, err
	case last.Kind == lanes.Finished:
		return last.Erased(), nil
	case last.Op == lanes.OpExpire:
		// An expiry is called off if another turn came first.
		first, err := c.store.Next(ctx, id.Conversation(), last.Plan.IdleSince)
		return first.Turn.ID == id, err
	default:
		return true, nil
	}
}
