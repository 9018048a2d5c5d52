package chat

import (
	"cmp"
	"context"
	"strings"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/clip"
	"github.com/turnpike/turnpike/internal/watch"
	"github.com/turnpike/turnpike/turn"
)

// follower gives one turn's events to a sink.
type follower struct {
	dispatcher Dispatcher
	// known is the turn as it stood when it was last read.
	known   turn.Turn
	watcher *watch.Watcher
	// repeats says that the turn is that of an earlier request, and so may have gone on since it was read.
	repeats  bool
	attempts int
}

// follow returns the finished turn with the text that the caller gets for it. It closes the watcher.
func (f *follower) follow(ctx context.Context, sink Sink) (ended turn.Turn, sent string, err error) {
	defer f.watcher.Close()
	sink.Started(f.known)
	switch sink := sink.(type) {
	case StreamSink:
		return f.stream(ctx, sink)
	case ThoughtSink:
		ended, err = f.gatherThought(ctx, sink)
	default:
		ended, err = f.dispatcher.Await(ctx, f.known.ID, f.watcher.Wait)
	}
	return ended, ended.Text, err
}

func (f *follower) each(ctx context.Context, take func(turn.Event) error, keepAlive func() error) (turn.Turn, error) {
	return f.dispatcher.Await(ctx, f.known.ID, func(ctx context.Context) (turn.Turn, error) {
		return watch.Follow(ctx, f.watcher, take, keepAlive)
	})
}

func (f *follower) stream(ctx context.Context, sink StreamSink) (ended turn.Turn, sent string, err error) {
	stream := &stream{sink: sink, id: f.known.ID}
	ended, err = f.each(ctx, func(event turn.Event) error {
		// A stream keeps the text that it has sent, and any number of repeats can stream the same long answer.
		if f.repeats && stream.sent.Len() > budget.FreeBytes {
			if err := budget.CoverReply(ctx, repeatBytes(stream.sent.Len())); err != nil {
				return err
			}
		}
		switch {
		case event.Type == turn.EventAttempt:
			sink.Attempt(f.atAttempt(ctx, event))
		case event.Type == turn.EventDone && event.Turn.Model != f.known.Model:
			sink.Attempt(*event.Turn) // The event of its last attempt was missed.
		}
		return stream.take(event)
	}, stream.keepAlive)
	return ended, stream.sent.String(), err
}

// atAttempt returns the turn as it stands at an attempt's event. The usual first attempt costs no read.
func (f *follower) atAttempt(ctx context.Context, event turn.Event) turn.Turn {
	f.attempts++
	if f.repeats || f.attempts > 1 || event.Model != f.known.Model {
		if running, err := f.dispatcher.Get(ctx, f.known.Account, f.known.ID); err == nil {
			f.known = running
			f.known.Text = ""
		}
	}
	f.known.Model = cmp.Or(event.Model, f.known.Model)
	isFallback := len(f.known.Attempts) > 0 && f.known.Attempts[0].Model != f.known.Model
	if isFallback && f.known.State != turn.Succeeded {
		if ignored, err := f.dispatcher.Ignored(ctx, f.known.Account, f.known.ID, f.known.Model); err == nil {
			f.known.Ignored = ignored
		}
	}
	return f.known
}

func (f *follower) gatherThought(ctx context.Context, sink ThoughtSink) (turn.Turn, error) {
	var thought strings.Builder
	ended, err := f.each(ctx, func(event turn.Event) error {
		switch {
		case event.Type == turn.EventAttempt:
			thought.Reset()
		case event.Type == turn.EventThinking && thought.Len() <= shortReplyBytes:
			thought.WriteString(event.Text)
			if thought.Len() > budget.FreeBytes {
				return budget.CoverReply(ctx, shortReplyBytes)
			}
		}
		return nil
	}, func() error { return nil })
	sink.Thought(clip.Text(thought.String(), shortReplyBytes))
	return ended, err
}

const shortReplyBytes, longReplyBytes = 256 << 10, 16 << 20

// repeatBytes returns the room for a repeat that has streamed this much. It has two steps, since a call that asks for
// a little more each time would often wait while it holds its text.
func repeatBytes(sent int) int {
	if sent <= shortReplyBytes {
		return shortReplyBytes
	}
	return longReplyBytes
}

// Follow streams a stored turn from its start, and returns it once it has finished. Hanging up cancels nothing.
func (s *Service) Follow(ctx context.Context, stored turn.Turn, sink StreamSink) (turn.Turn, error) {
	watcher, err := s.Dispatcher.Watch(ctx, stored.Account, stored.ID, turn.Cursor{})
	if err != nil {
		return turn.Turn{}, err
	}
	events := follower{dispatcher: s.Dispatcher, known: stored, watcher: watcher, repeats: true}
	ended, _, err := events.follow(ctx, sink)
	return ended, err
}
