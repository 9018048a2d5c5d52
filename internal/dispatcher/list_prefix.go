package dispatcher

import (
	"context"
	"iter"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// rowsNamedAtOnce is how many rows are collected before the names of their conversations are read.
const rowsNamedAtOnce = 128

// prefixFilter hides the rows of the conversations whose names lack a prefix. The index may hold no names, since a
// forget does not erase it. So the name is read from the log, once for each conversation.
type prefixFilter struct {
	listing
	// lacks has the conversations whose name is known.
	lacks map[turn.ConversationID]bool
}

// hideOtherPrefixes yields the rows, with Hidden set on those that the query's prefix is known to leave out.
func (l listing) hideOtherPrefixes(ctx context.Context, rows iter.Seq2[lanes.Row, error]) iter.Seq2[lanes.Row, error] {
	if l.query.Prefix == "" {
		return rows
	}
	return func(yield func(lanes.Row, error) bool) {
		filter := prefixFilter{listing: l, lacks: map[turn.ConversationID]bool{}}
		for batch, err := range inBatches(rows, func() int { return rowsNamedAtOnce }) {
			if err == nil {
				err = filter.readNames(ctx, batch)
			}
			if err != nil {
				yield(lanes.Row{}, err)
				return
			}
			for _, row := range batch {
				row.Hidden = row.Hidden || filter.lacks[row.ID.Conversation()]
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}

func (f prefixFilter) readNames(ctx context.Context, rows []lanes.Row) error {
	named := make([]turn.Turn, len(rows))
	asked := map[turn.ConversationID]bool{}
	var reads errgroup.Group
	reads.SetLimit(callsAtOnce)
	for index, row := range rows {
		id := row.ID.Conversation()
		if _, known := f.lacks[id]; known || asked[id] || !f.mayShow(row) {
			continue
		}
		asked[id] = true
		reads.Go(func() error {
			entry, err := f.service.store.At(ctx, row.Seq)
			named[index] = turn.Turn{ID: entry.Turn.ID, Conversation: entry.Turn.Conversation}
			return unlessUnreadable(err)
		})
	}
	err := reads.Wait()
	for _, found := range named {
		if found.Conversation != "" { // A turn that is erased tells no name.
			f.lacks[found.ID.Conversation()] = !strings.HasPrefix(found.Conversation, f.query.Prefix)
		}
	}
	return err
}

// inBatches collects items into batches, each as large as size says at the time. It stops after an error.
func inBatches[Item any](items iter.Seq2[Item, error], size func() int) iter.Seq2[[]Item, error] {
	return func(yield func([]Item, error) bool) {
		var batch []Item
		for item, err := range items {
			if err != nil {
				yield(nil, err)
				return
			}
			if batch = append(batch, item); len(batch) >= size() {
				if !yield(batch, nil) {
					return
				}
				batch = nil
			}
		}
		if len(batch) > 0 {
			yield(batch, nil)
		}
	}
}
