package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

// Each benchmark is one measurement that reports its own figures. scripts/bench runs them.

var (
	loadLength = flag.Duration("load", 5*time.Second, "how long each of a benchmark's loads lasts")
	soakLength = flag.Duration("soak", 10*time.Minute, "how long the soak lasts")
)

const instant = "instant-cli/m"

// speedWorld adds the cheapest CLI there is.
func speedWorld(b *testing.B) *world {
	b.ReportMetric(0, "ns/op")
	w := newWorld(b)
	w.config.Backends["instant-cli"] = backends.Config{
		Command: "/bin/echo", Args: []string{`{"text":"pong","session_id":"s"}`},
		ResumeArgs: []string{`{"text":"pong","session_id":"{sessionId}"}`},
		Input:      backends.InputStdin, Serialize: new(false),
	}
	return w
}

// load has each caller repeat the request that next gives it.
func load(
	b *testing.B, c testfleet.Caller, callers int, length time.Duration, next func(caller int) turn.Request,
) bench.Sample {
	b.Helper()
	sample, err := bench.Load(b.Context(), callers, length, func(ctx context.Context, caller int) error {
		done, err := c.Client.Ask(ctx, next(caller))
		if err == nil && done.State != turn.Succeeded {
			err = fmt.Errorf("the turn is %s", check.Dump(done))
		}
		return err
	})
	check.Must(b, err)
	return sample
}

func chatting(caller int) turn.Request {
	return turn.Request{Conversation: fmt.Sprint(caller), Model: instant, Message: "hi"}
}

func millisOf(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds() * 1000
}

func (p *process) exchange(method, path string, body []byte) []byte {
	request := check.Value(http.NewRequestWithContext(p.w.t.Context(), method, p.url+path, bytes.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+testfleet.OperatorToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	check.Must(p.w.t, err)
	defer response.Body.Close()
	reply := check.Value(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		p.w.t.Fatalf("%s: %d %.300s", path, response.StatusCode, reply)
	}
	return reply
}

func (p *process) gauge(name string) float64 {
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)`).FindSubmatch(p.exchange(http.MethodGet, "/metrics", nil))
	return check.Value(strconv.ParseFloat(string(found[1]), 64))
}

func BenchmarkWorkersScale(b *testing.B) {
	w := speedWorld(b)
	w.dispatcher()
	api, workers, single := w.asOperator(), 0, 0.0
	for _, size := range []int{1, 2, 4, 8} {
		for ; workers < size; workers++ {
			w.worker(fmt.Sprint("w", workers), "TURNPIKE_WORKER_SLOTS=2")
		}
		rate := load(b, api, 4*size, 2**loadLength, func(int) turn.Request {
			return turn.Request{Model: "stub-cli/m", Message: "SLEEP:200"}
		}).Rate()
		if size == 1 {
			single = rate
			b.ReportMetric(rate, "turns/s-on-1")
		} else {
			b.ReportMetric(100*rate/single/float64(size), fmt.Sprint("percent-of-linear-on-", size))
		}
	}
}

func BenchmarkLongConversation(b *testing.B) {
	w := speedWorld(b)
	serve := w.serve()
	api := w.asOperator()
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	// An old conversation and young ones take turns, so that both see the same machine.
	compare := func(name string, say func(conversation string)) {
		var young, old bench.Sample
		for range 999 {
			say("old")
		}
		for round := range 40 {
			for range 9 {
				say(fmt.Sprint("young", round))
			}
			for sample, conversation := range map[*bench.Sample]string{
				&young: fmt.Sprint("young", round), &old: "old",
			} {
				began := time.Now()
				say(conversation)
				sample.Latencies = append(sample.Latencies, time.Since(began))
			}
		}
		b.ReportMetric(young.Millis(0.5), name+"-turn-10-ms")
		b.ReportMetric(old.Millis(0.5), name+"-turn-1000-ms")
	}
	compare("nats", func(conversation string) {
		load(b, api, 1, 0, func(int) turn.Request {
			return turn.Request{Conversation: conversation, Model: instant, Message: "hi"}
		})
	})
	chats := map[string][]message{}
	compare("openai", func(chat string) {
		chats[chat] = append(chats[chat], message{"user", "hi, " + chat})
		serve.exchange(http.MethodPost, "/v1/chat/completions",
			check.Value(json.Marshal(object{"model": instant, "messages": chats[chat]})))
		chats[chat] = append(chats[chat], message{"assistant", "pong"})
	})
}

func BenchmarkHundredThousandTurns(b *testing.B) {
	const turns, fillers = 100_000, 32
	for _, state := range []string{"waiting", "stored"} {
		b.Run(state, func(b *testing.B) {
			w := speedWorld(b)
			w.external()
			dispatcher := w.dispatcher()
			w.worker("a", "TURNPIKE_WORKER_BACKENDS=instant-cli,stub-cli")
			api := w.asOperator()
			api.Finish(turn.Request{Model: "stub-cli/m", Message: "FAIL:the_oldest"})
			w.run("version") // Builds the program, outside the timings.
			empty := load(b, api, 1, *loadLength, chatting).Millis(0.5)
			var filling errgroup.Group
			for range fillers {
				filling.Go(func() (err error) {
					for count := 0; count < turns/fillers && err == nil; count++ {
						if state == "waiting" {
							_, err = api.Client.Submit(b.Context(), turn.Request{Model: "serial-cli/m", Message: "hi"})
						} else {
							_, err = api.Client.Ask(b.Context(), turn.Request{Model: instant, Message: "hi"})
						}
					}
					return err
				})
			}
			check.Must(b, filling.Wait())
			b.ReportMetric(load(b, api, 1, *loadLength, chatting).Millis(0.5)/empty, "latency-ratio")
			b.ReportMetric(millisOf(func() {
				got := w.run("turns", "--failed")
				if !strings.Contains(got.stdout, "the oldest") {
					b.Errorf("%+v", got)
				}
			}), "turns-failed-ms")
			b.ReportMetric(millisOf(func() {
				dispatcher.exchange(http.MethodGet, "/v1/status", nil)
				dispatcher.exchange(http.MethodGet, "/v1/turns?brief=true", nil)
			}), "console-ms")
			dispatcher.kill()
			b.ReportMetric(millisOf(func() { w.dispatcher(); api.Ask(chatting(0)) }), "restart-ms")
		})
	}
}

// BenchmarkSoak shortens the retention, so that the store reaches its steady size within the run.
func BenchmarkSoak(b *testing.B) {
	const readings = 10
	w := speedWorld(b)
	serve := w.serve("TURNPIKE_RETENTION=" + (*soakLength / 20).String())
	api := w.asOperator()
	var sent atomic.Int64
	for reading := 1; reading <= readings; reading++ {
		rate := load(b, api, bench.Conversations, *soakLength/readings, func(caller int) turn.Request {
			return turn.Request{Conversation: fmt.Sprint(caller, "-", sent.Add(1)/200), Model: instant, Message: "hi"}
		}).Rate()
		b.Logf("%d/%d: %.0f turns/s, %.0f MB, %.0f goroutines, %.0f descriptors, %d records in the log",
			reading, readings, rate, check.Value(bench.ResidentMB(serve.cmd.Process.Pid)),
			serve.gauge("go_goroutines"), serve.gauge("process_open_fds"), w.streams.Count("turnpike_turns"))
	}
}

func BenchmarkTakeover(b *testing.B) {
	w := speedWorld(b)
	w.setEnv(shortLease)
	w.dispatcher()
	api, holder, slowest := w.asOperator(), w.worker("0"), 0.0
	for round := 1; round <= 8; round++ {
		line := fmt.Sprint("GATE:", round)
		id := api.Submit(turn.Request{Model: "stub-cli/m", Message: line}).ID
		w.stub.Started(line, 1)
		taker := w.worker(fmt.Sprint(round))
		time.Sleep(time.Duration(round) * testLease / 40) // Each kill falls elsewhere between two heartbeats.
		slowest = max(slowest, millisOf(func() { holder.kill(); w.stub.Started(line, 2) }))
		w.stub.Open(fmt.Sprint(round))
		api.Succeeds(id)
		holder = taker
	}
	b.ReportMetric(slowest-float64(testLease.Milliseconds()), "slowest-ms-past-the-lease")
}
