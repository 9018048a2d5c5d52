package client

import (
	"context"
	"iter"

	"github.com/turnpike/turnpike/turn"
)

// Request returns a turn's whole request, with its images and history.
func (c *Client) Request(ctx context.Context, id turn.ID) (turn.Request, error) {
	return call[turn.Request](ctx, c, turn.CallRequest, turn.Target{ID: id})
}

// Search returns up to turn.MaxMatches turns whose ids match a prefix, without their text. Only the operator finds the
// turns of other accounts.
func (c *Client) Search(ctx context.Context, prefix turn.IDPrefix) (turn.Page, error) {
	return call[turn.Page](ctx, c, turn.CallSearch, turn.Search{Prefix: prefix})
}

// Conversations returns one page of conversations, starting with the one that was active last.
func (c *Client) Conversations(ctx context.Context, query turn.ConversationQuery) (turn.ConversationPage, error) {
	return call[turn.ConversationPage](ctx, c, turn.CallConversations, query)
}

// AllConversations yields the conversations of every page, and stops after an error.
func (c *Client) AllConversations(
	ctx context.Context, query turn.ConversationQuery,
) iter.Seq2[turn.Conversation, error] {
	return everyPage(query.Cursor, func(cursor string) ([]turn.Conversation, string, bool, error) {
		query.Cursor = cursor
		page, err := c.Conversations(ctx, query)
		return page.Conversations, page.Next, page.More, err
	})
}

// Usage returns the turns and tokens that have been used. The operator gets every account's.
func (c *Client) Usage(ctx context.Context, query turn.UsageQuery) (turn.UsageReport, error) {
	return call[turn.UsageReport](ctx, c, turn.CallUsage, query)
}

// CancelQueued cancels every waiting message that matches, and returns their ids. After an error it returns those that
// it knows to be cancelled, and is safe to repeat.
func (c *Client) CancelQueued(ctx context.Context, cancel turn.CancelQueued) (ids []turn.ID, _ error) {
	cancelled := everyPage(cancel.Cursor, func(cursor string) ([]turn.ID, string, bool, error) {
		cancel.Cursor = cursor
		page, err := call[turn.CancelledPage](ctx, c, turn.CallCancelQueued, cancel)
		return page.IDs, page.Next, page.More, err
	})
	for id, err := range cancelled {
		if err != nil {
			return ids, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// everyPage yields the items of each page from a cursor on, and stops after an error.
func everyPage[Item any](
	first string, fetch func(cursor string) (items []Item, next string, more bool, err error),
) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		cursor := first
		for {
			items, next, more, err := fetch(cursor)
			if err != nil {
				var none Item
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if !more {
				return
			}
			cursor = next
		}
	}
}
