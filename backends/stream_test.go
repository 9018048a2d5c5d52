package backends_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/rewrite"
	"github.com/turnpike/turnpike/turn"
)

func watchedStream(t *testing.T, options backends.StreamOptions) (context.Context, *backends.Stream) {
	ctx, abort := context.WithCancelCause(t.Context())
	options.Abort = abort
	stream := backends.NewStream(options)
	t.Cleanup(stream.Close)
	return ctx, stream
}

func expectAborted(ctx context.Context, t *testing.T, class turn.Class, text string) {
	t.Helper()
	failure, _ := errors.AsType[*backends.Error](context.Cause(ctx))
	if failure == nil || !failure.Killed || failure.Class != class || !strings.Contains(failure.Message, text) {
		t.Errorf("got %v, want a killed run of class %s that names %s", context.Cause(ctx), class, text)
	}
}

func TestStreamEvents(t *testing.T) {
	t.Parallel()
	var events []string
	_, stream := watchedStream(t, backends.StreamOptions{
		NewFilter: transforming(t, "ab", "X").NewFilter,
		Emit:      func(event turn.Event) { events = append(events, string(event.Type)+":"+event.Text) },
	})
	stream.Discard()
	stream.Thinking("hm")
	stream.Delta("1a")
	stream.Discard()
	stream.Delta("b2a")
	stream.Message()
	stream.Tool(turn.Tool{Name: "Read"})
	stream.Delta("b3a")
	stream.Finish("")
	stream.Close()
	stream.Delta("late")
	want := "thinking:hm message: delta:1 discard: message: delta:b2 delta:a tool: message: delta:b3 delta:a"
	got := strings.Join(events, " ")
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStreamLimits(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ set, want backends.OutputLimits }{
		{backends.OutputLimits{}, backends.OutputLimits{MaxTurnRawChars: 8 << 20, MaxTurnLines: 20_000}},
		{
			backends.OutputLimits{MaxTurnRawChars: 16 << 20, MaxTurnLines: 50_000},
			backends.OutputLimits{MaxTurnRawChars: 16 << 20, MaxTurnLines: 50_000},
		},
		{
			backends.OutputLimits{MaxTurnRawChars: 1 << 30, MaxTurnLines: 1 << 30},
			backends.OutputLimits{MaxTurnRawChars: 64 << 20, MaxTurnLines: 100_000},
		},
		{
			backends.OutputLimits{MaxTurnRawChars: 1, MaxTurnLines: 1},
			backends.OutputLimits{MaxTurnRawChars: 1024, MaxTurnLines: 100},
		},
	} {
		for setting, pass := range map[string]func(*backends.Stream){
			"maxTurnRawChars": func(s *backends.Stream) { s.Delta("x") },
			"maxTurnLines":    func(s *backends.Stream) { s.Line(0) },
		} {
			ctx, stream := watchedStream(t, backends.StreamOptions{
				Reliability: backends.Reliability{OutputLimits: c.set},
			})
			for range c.want.MaxTurnLines - 1 {
				stream.Line(0)
				stream.Delta("x")
			}
			stream.Line(c.want.MaxTurnRawChars - c.want.MaxTurnLines + 1)
			if ctx.Err() != nil {
				t.Errorf("%v: aborted at the limit: %v", c.set, context.Cause(ctx))
			}
			pass(stream)
			expectAborted(ctx, t, turn.ClassFormat, setting)
		}
	}
}

func TestWatchdogFiresAfterTheLongestSilence(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		revision      uint64
		set           backends.Watchdog
		timeout, want time.Duration
	}{
		{0, backends.Watchdog{}, time.Hour, 600 * time.Second},
		{0, backends.Watchdog{}, 500 * time.Second, 400 * time.Second},
		{0, backends.Watchdog{}, 200 * time.Second, 180 * time.Second},
		{1, backends.Watchdog{}, 0, 180 * time.Second},
		{1, backends.Watchdog{}, 300 * time.Second, 90 * time.Second},
		{1, backends.Watchdog{}, 100 * time.Second, 60 * time.Second},
		{1, backends.Watchdog{NoOutputTimeoutMs: 1500}, time.Hour, 1500 * time.Millisecond},
		{1, backends.Watchdog{MaxMs: 2000}, time.Hour, 2 * time.Second},
		{1, backends.Watchdog{MinMs: 900_000}, time.Hour, 900 * time.Second},
		{0, backends.Watchdog{NoOutputTimeoutRatio: 0.1}, time.Hour, 360 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			options, block := backends.StreamOptions{Resumed: c.revision != 0, Timeout: c.timeout}, "fresh"
			watchdogs := &options.Reliability.Watchdog
			if c.revision == 0 {
				watchdogs.Fresh = c.set
			} else {
				watchdogs.Resume, block = c.set, "resume"
			}
			ctx, stream := watchedStream(t, options)
			time.Sleep(c.want / 2)
			stream.Alive()
			began := time.Now()
			<-ctx.Done()
			got := time.Since(began)
			if got != c.want {
				t.Errorf("%+v: fired after %s", c, got)
			}
			expectAborted(ctx, t, turn.ClassTimeout, "watchdog."+block)
		})
	}
}

func TestWatchdogSparesToolsAndCompaction(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, stream := watchedStream(t, backends.StreamOptions{})
		stream.Tool(turn.Tool{ID: "1", Status: turn.ToolStarted})
		stream.Tool(turn.Tool{ID: "2", Status: turn.ToolStarted})
		stream.Tool(turn.Tool{ID: "1", Status: turn.ToolCompleted})
		time.Sleep(time.Hour)
		stream.Tool(turn.Tool{ID: "2", Status: turn.ToolFailed})
		stream.Compacting(true)
		time.Sleep(time.Hour + time.Second)
		stream.Compacting(false)
		began := time.Now()
		<-ctx.Done()
		got := time.Since(began)
		if got != 600*time.Second {
			t.Errorf("fired %s after the last excuse", got)
		}
	})
}

func transforming(t testing.TB, from, to string) *rewrite.Rewriter {
	t.Helper()
	rewriter, err := rewrite.New(backends.Transforms{Output: []backends.Replacement{{From: from, To: to}}})
	if err != nil {
		t.Fatal(err)
	}
	return rewriter
}
