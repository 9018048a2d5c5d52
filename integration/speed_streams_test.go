package integration

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tmaxmax/go-sse"
	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

var streamCount = flag.Int("streams", 2000, "how many turns stream at once")

// deltaPause is the time between two deltas of testdata/clock.c.
const deltaPause = 50 * time.Millisecond

var clockRequest = turn.Request{Model: "stub-cli/m", Message: "hi"}

// follower reads a turn that has been submitted, and hands the text of each event to take, up to the done event.
type follower func(take func(text string)) error

func BenchmarkStreamsOverNATS(b *testing.B) {
	compareBuilds(b, 3, func(b *testing.B, w *world) figures {
		serve, gate := serveClocks(b, w)
		api := w.asOperator()
		return measureStreams(b, serve, gate, func() follower {
			_, watcher, err := api.Client.Stream(b.Context(), clockRequest)
			check.Must(b, err)
			return func(take func(string)) error {
				defer watcher.Close()
				for {
					event, err := watcher.Next(b.Context())
					if err != nil || event.Type == turn.EventDone {
						return err
					}
					take(event.Text)
				}
			}
		})
	})
}

func BenchmarkStreamsOverHTTP(b *testing.B) {
	compareBuilds(b, 3, func(b *testing.B, w *world) figures {
		serve, gate := serveClocks(b, w)
		api := w.asOperator()
		return measureStreams(b, serve, gate, func() follower {
			url := serve.url + "/v1/turns/" + string(api.Submit(clockRequest).ID) + "/events"
			request := check.Value(http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil))
			request.Header.Set("Authorization", "Bearer "+testfleet.OperatorToken)
			return func(take func(string)) error {
				response, err := http.DefaultClient.Do(request)
				if err != nil {
					return err
				}
				defer response.Body.Close()
				return readEventTexts(response.Body, take)
			}
		})
	})
}

func readEventTexts(body io.Reader, take func(text string)) error {
	for sent, err := range sse.Read(body, nil) {
		if err != nil || sent.Type == string(turn.EventDone) {
			return err
		}
		var event struct{ Text string }
		if err := json.Unmarshal([]byte(sent.Data), &event); err != nil {
			return err
		}
		take(event.Text)
	}
	return io.ErrUnexpectedEOF
}

// deltasPerStream makes a stream last three times as long as other loads, so that its start and end weigh little.
func deltasPerStream() int { return int(3 * *loadLength / deltaPause) }

// serveClocks starts a Turnpike whose CLI streams the time, once the returned gate has been closed.
func serveClocks(b *testing.B, w *world) (serve *process, gate io.Closer) {
	output, err := exec.Command("cc", "-O2", "-o", w.path("clock"), "testdata/clock.c").CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	locked := check.Value(os.Create(w.path("gate")))
	check.Must(b, syscall.Flock(int(locked.Fd()), syscall.LOCK_EX))
	w.config.AddStub("stub-cli", func(c *backends.Config) {
		c.Command, c.Serialize = w.path("clock"), new(false)
		c.Args = []string{locked.Name(), strconv.Itoa(deltasPerStream())}
	})
	return w.serve(fmt.Sprint("TURNPIKE_WORKER_SLOTS=", *streamCount)), locked
}

// measureStreams times each delta from the CLI's write to its reader. It also gives the CPU time that a delta costs
// Turnpike and the readers, and the rate that the CLIs kept up, since they all share the machine.
func measureStreams(b *testing.B, serve *process, gate io.Closer, submit func() follower) figures {
	delays, beforeEnds := make([][]time.Duration, *streamCount), make([]int, *streamCount)
	var running, streamedMicros atomic.Int64
	var ending atomic.Bool
	var watching errgroup.Group
	for stream := range delays {
		follow := submit()
		delays[stream] = make([]time.Duration, 0, deltasPerStream())
		watching.Go(func() error {
			var previous int64
			return follow(func(text string) {
				for word := range strings.FieldsSeq(text) {
					if word == "ready" {
						running.Add(1)
					} else if clock, isClock := strings.CutPrefix(word, "@"); isClock {
						written := check.Value(strconv.ParseInt(clock, 10, 64))
						delays[stream] = append(delays[stream], time.Since(time.UnixMicro(written)))
						if previous != 0 {
							streamedMicros.Add(written - previous)
						}
						previous = written
						if len(delays[stream]) == deltasPerStream() {
							ending.Store(true)
						} else if !ending.Load() {
							beforeEnds[stream]++
						}
					}
				}
			})
		})
	}
	check.Eventually(b, "every stream to start", func() bool { return running.Load() == int64(*streamCount) })
	const cpuSeconds = "process_cpu_seconds_total"
	serveBefore, readersBefore := serve.gauge(cpuSeconds), ownCPUSeconds(b)
	check.Must(b, gate.Close())
	peak := serve.peakMB(func() { check.Must(b, watching.Wait()) })
	serveUsed, readersUsed := serve.gauge(cpuSeconds)-serveBefore, ownCPUSeconds(b)-readersBefore
	all := bench.Sample{Latencies: slices.Concat(delays...)}
	var steady bench.Sample
	for stream, count := range beforeEnds {
		steady.Latencies = append(steady.Latencies, delays[stream][:count]...)
	}
	written, read := float64(*streamCount*deltasPerStream()), float64(len(all.Latencies))
	return figures{
		"MB": peak, "lost": written - read, "p50-ms": all.Millis(0.5), "p99-ms": all.Millis(0.99),
		// All turns end within a second, so the last deltas compete with the storing of thousands of results.
		"p99-ms-before-ends": steady.Millis(0.99),
		"serve-us/delta":     1e6 * serveUsed / written, "readers-us/delta": 1e6 * readersUsed / written,
		"deltas/s/stream": 1e6 * (read - float64(*streamCount)) / float64(streamedMicros.Load()),
	}
}

func ownCPUSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	check.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
