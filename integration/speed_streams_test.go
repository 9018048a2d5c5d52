package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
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
				ctx, cancel := context.WithCancel(b.Context()) // Readers that shared one would contend for it.
				defer cancel()
				for {
					event, err := watcher.Next(ctx)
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

// clockReading is what a reader has seen of one stream.
type clockReading struct {
	// delays has the time from the CLI's write to the reader for each delta. The first beforeEnds of them were read
	// while no stream had ended.
	delays     []time.Duration
	beforeEnds int
	// first and last are when the CLI wrote those deltas.
	first, last time.Time
}

func (r *clockReading) add(written time.Time, anyEnded *atomic.Bool) {
	r.delays = append(r.delays, time.Since(written))
	r.first, r.last = cmp.Or(r.first, written), written
	if len(r.delays) == deltasPerStream() {
		anyEnded.Store(true)
	} else if !anyEnded.Load() {
		r.beforeEnds++
	}
}

// measureStreams times each delta. Turnpike shares the machine with the readers and the CLIs, so it also gives the CPU
// time that each of the three used from the first delta to the last stored result, divided by the deltas.
func measureStreams(b *testing.B, serve *process, gate io.Closer, submit func() follower) figures {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // The readers' own collections would count as delay.
	readings := make([]clockReading, *streamCount)
	var running atomic.Int64
	var anyEnded atomic.Bool
	var watching errgroup.Group
	for stream := range readings {
		follow, reading := submit(), &readings[stream]
		reading.delays = make([]time.Duration, 0, deltasPerStream())
		watching.Go(func() error {
			return follow(func(text string) {
				for word := range strings.FieldsSeq(text) {
					if word == "ready" {
						running.Add(1)
					} else if clock, isClock := strings.CutPrefix(word, "@"); isClock {
						reading.add(time.UnixMicro(check.Value(strconv.ParseInt(clock, 10, 64))), &anyEnded)
					}
				}
			})
		})
	}
	check.Eventually(b, "every stream to start", func() bool { return running.Load() == int64(*streamCount) })
	const cpuSeconds = "process_cpu_seconds_total"
	serveBefore, readersBefore := serve.gauge(cpuSeconds), ownCPUSeconds(b)
	check.Must(b, gate.Close())
	check.Must(b, watching.Wait())
	serveAfter, readersAfter := serve.gauge(cpuSeconds), ownCPUSeconds(b)
	serve.stop()
	// Reading the metrics all along would be part of the load, so the peak comes from the kernel. Its CPU time includes
	// the guard and the CLIs, with their starts.
	family := serve.cmd.ProcessState.SysUsage().(*syscall.Rusage)
	measured, written := delayFigures(readings), float64(*streamCount*deltasPerStream())
	measured["MB"] = largestResidentMB(family)
	measured["serve-us/delta"] = 1e6 * (serveAfter - serveBefore) / written
	measured["readers-us/delta"] = 1e6 * (readersAfter - readersBefore) / written
	measured["clis-us/delta"] = 1e6 * (usedSeconds(family) - serveAfter) / written
	return measured
}

func delayFigures(readings []clockReading) figures {
	var all, beforeEnds bench.Sample
	var streamed time.Duration
	for _, reading := range readings {
		all.Latencies = append(all.Latencies, reading.delays...)
		beforeEnds.Latencies = append(beforeEnds.Latencies, reading.delays[:reading.beforeEnds]...)
		streamed += reading.last.Sub(reading.first)
	}
	return figures{
		"lost":            float64(len(readings)*deltasPerStream() - len(all.Latencies)),
		"deltas/s/stream": float64(len(all.Latencies)-len(readings)) / streamed.Seconds(),
		"p50-ms":          all.Millis(0.5),
		"p99-ms":          all.Millis(0.99),
		// All turns end within a second, so the last deltas compete with the storing of thousands of results.
		"p99-ms-before-ends": beforeEnds.Millis(0.99),
	}
}

func largestResidentMB(usage *syscall.Rusage) float64 {
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / (1 << 20)
	}
	return float64(usage.Maxrss) / (1 << 10)
}

func usedSeconds(usage *syscall.Rusage) float64 {
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func ownCPUSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	check.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usedSeconds(&usage)
}
