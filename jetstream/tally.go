package jetstream

import (
	"context"
	"strings"
)

// measuredAreas are the streams whose bytes Usage counts. In each, a subject's tail starts with an account.
var measuredAreas = [...]area{turnArea, objectArea, preludeArea, transferArea}

// recountAfter is the part of a stream, one in this many, that may be removed before the stream is counted again.
const recountAfter = 50

// Tally estimates the bytes that each account stores. NATS only knows a stream's total, so a Tally reads the records:
// each of them once, and a whole stream again when enough has been removed from it. Its zero value is ready, and it is
// not safe for concurrent use.
type Tally struct {
	streams [len(measuredAreas)]streamTally
}

type streamTally struct {
	count recordCount
	// previous stands in for count while the stream is being counted again.
	previous *recordCount
	// bytes is the stream's size, as NATS last gave it.
	bytes int64
}

// recordCount sums up a stream's records as far as the sequence through.
type recordCount struct {
	through, records uint64
	bytes            int64
	byAccount        map[string]int64
}

// Update reads what the tally has not counted yet. If ctx ends first, the next call goes on from there.
func (t *Tally) Update(ctx context.Context, store *Store) error {
	for index, area := range measuredAreas {
		if err := t.streams[index].update(ctx, store, area); err != nil {
			return err
		}
	}
	return nil
}

// ByAccount returns the estimate. Bytes that have not been read yet are shared out like those that have.
func (t *Tally) ByAccount() map[string]int64 {
	stored := map[string]int64{}
	for _, stream := range t.streams {
		count := stream.count
		if stream.previous != nil {
			count = *stream.previous
		}
		for account, bytes := range count.byAccount {
			stored[account] += int64(float64(bytes) / float64(count.bytes) * float64(stream.bytes))
		}
	}
	return stored
}

func (t *streamTally) update(ctx context.Context, store *Store, area area) error {
	info, err := store.info(ctx, area)
	if err != nil {
		return err
	}
	state := info.State
	t.bytes = int64(state.Bytes)
	if err := t.count.extend(ctx, store, area, state.LastSeq); err != nil {
		return err
	}
	wentBack := t.count.through > state.LastSeq
	shrank := t.count.records > state.Msgs+state.Msgs/recountAfter || t.count.bytes > t.bytes+t.bytes/recountAfter
	if wentBack || shrank {
		t.previous = new(t.count)
		t.count = recordCount{}
		if err := t.count.extend(ctx, store, area, state.LastSeq); err != nil {
			return err
		}
	}
	t.previous = nil
	return nil
}

// extend counts the records up to the sequence last.
func (c *recordCount) extend(ctx context.Context, store *Store, area area, last uint64) error {
	if c.through >= last {
		return nil
	}
	if c.byAccount == nil {
		c.byAccount = map[string]int64{}
	}
	for found, err := range store.scan(ctx, area, ">", c.through+1) {
		if err != nil {
			return err
		}
		if found.seq > last {
			break
		}
		account, _, _ := strings.Cut(store.tail(area, found.subject), ".")
		// Other headers are left out, since NATS adds its own to what it delivers.
		size := int64(len(found.subject) + len(found.data) +
			len(found.header.Get(entryHeader)) + len(found.header.Get(stateHeader)))
		c.byAccount[account] += size
		c.bytes += size
		c.records++
		c.through = found.seq
	}
	return nil
}
