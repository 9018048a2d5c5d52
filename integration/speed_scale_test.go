package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/turnpike/turnpike/client"
	"github.com/turnpike/turnpike/internal/bench"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/jetstream"
	"github.com/turnpike/turnpike/turn"
)

// accountsWorld names accounts in its config, each with a token, a weight and limits.
func accountsWorld(b *testing.B, accounts int) *world {
	w := speedWorld(b)
	for number := range accounts {
		name := accountName(number)
		w.config.GrantToken(name)
		w.config.GrantAgent(name)
		w.config.Set("accounts."+name+".weight", 1+number%3)
		w.config.Set("accounts."+name+".maxWaiting", 1000)
		w.config.Set("accounts."+name+".tokensPerDay", 1_000_000_000)
	}
	return w
}

// report prints how long something takes the first time, which is with cold caches, and then a second time.
func report(name string, do func()) {
	fmt.Printf("%-58s %9.1f ms, again %9.1f ms\n", name, millisOf(do), millisOf(do))
}

func reportOnce(name string, do func()) { fmt.Printf("%-58s %9.1f ms\n", name, millisOf(do)) }

// succeed runs a command for as long as it takes, and returns its output.
func (w *world) succeed(env []string, args ...string) string {
	p := w.launch("turnpike "+args[0], w.command("turnpike", env, args...))
	<-p.exited
	if p.cmd.ProcessState.ExitCode() != 0 {
		w.t.Fatalf("turnpike %v: %s", args, p.stderr.String())
	}
	return p.stdout.String()
}

func (w *world) reportCommand(args ...string) {
	report("turnpike "+strings.Join(args, " "), func() { w.succeed(nil, args...) })
}

func (p *process) reportGet(path string) {
	report("GET "+path, func() { p.exchange(http.MethodGet, path, nil) })
}

// reportListing reads pages as the console does, until it has 50 turns or there are no more.
func (p *process) reportListing(name string, query url.Values) {
	var found, calls int
	report("console, "+name, func() {
		query.Set("brief", "true")
		page := turn.Page{More: true}
		for found, calls = 0, 0; page.More && found < 50; calls++ {
			query.Set("cursor", page.Next)
			page = turn.Page{}
			check.Must(p.w.t, json.Unmarshal(p.exchange(http.MethodGet, "/v1/turns?"+query.Encode(), nil), &page))
			found += len(page.Turns)
		}
	})
	fmt.Printf("    %d turns in %d calls\n", found, calls)
}

func BenchmarkManyAccounts(b *testing.B) {
	for _, accounts := range []int{1, manyAccounts} {
		b.Run(fmt.Sprint(accounts), func(b *testing.B) {
			w := accountsWorld(b, accounts)
			w.run("version") // Builds the program, outside the timings.
			var serve *process
			reportOnce("start", func() { serve = w.serve("TURNPIKE_WORKER_SLOTS=16") })
			conn := w.connect()
			var clients []*client.Client
			for number := range accounts {
				clients = append(clients, check.Value(client.New(conn, client.Options{Account: accountName(number)})))
			}
			var sent atomic.Int64
			ask := func(ctx context.Context, caller int) error {
				done, err := clients[int(sent.Add(1))%accounts].Ask(ctx, chatting(caller))
				if err == nil && done.State != turn.Succeeded {
					err = fmt.Errorf("the turn is %s", check.Dump(done))
				}
				return err
			}
			for _, callers := range []int{1, bench.Conversations} {
				sample, err := bench.Load(b.Context(), callers, *loadLength, ask)
				check.Must(b, err)
				fmt.Printf("%2d at once: p50 %.1f ms, %.0f turns/s\n", callers, sample.Millis(0.5), sample.Rate())
			}
			serve.reportGet("/v1/status")
			serve.reportGet("/metrics")
			w.reportCommand("status")
			w.reportCommand("usage")
			w.reportCommand("agent", "--model", instant, "hi")
			token := w.config.GrantToken("newcomer")
			w.writeConfig()
			reportOnce("reload, from SIGHUP until a new token works", func() {
				serve.signal(syscall.SIGHUP)
				for !serve.accepts(token) {
					time.Sleep(time.Millisecond)
				}
			})
		})
	}
}

func (p *process) accepts(token string) bool {
	request := check.Value(http.NewRequestWithContext(p.w.t.Context(), http.MethodGet, p.url+"/v1/usage", nil))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	check.Must(p.w.t, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// BenchmarkLargeStore fills one store, and gives each of its parts a copy on disk.
func BenchmarkLargeStore(b *testing.B) {
	var filled string
	reportOnce("fill", func() { filled = filledFolder(b) })
	first := accountsWorld(b, manyAccounts)
	check.Must(b, os.Symlink(filled, first.path("data")))
	first.run("version")
	reportOnce("derive the index, sessions and counts, in memory", func() { first.serveIndexed().stop() })
	for _, part := range []struct {
		name string
		run  func(*world)
	}{{"read", readLargeStore}, {"backup", backUpLargeStore}} {
		b.Run(part.name, func(b *testing.B) {
			w := accountsWorld(b, manyAccounts)
			check.Must(b, exec.Command("cp", "-Rp", filled, w.path("data")).Run())
			syscall.Sync()
			part.run(w)
		})
	}
}

// serveIndexed starts a service, and returns when its index and its counts have reached the end of the log.
func (w *world) serveIndexed() *process {
	serve := w.serve()
	store := check.Value(jetstream.New(w.connect(), "turnpike", zerolog.Nop()))
	for ; ; time.Sleep(50 * time.Millisecond) {
		checkpoint, err := store.Checkpoint(w.t.Context())
		if end, endErr := store.End(w.t.Context()); err == nil && endErr == nil && checkpoint.Through == end {
			check.Must(w.t, store.SaveUsage(w.t.Context()))
			return serve
		}
	}
}

func readLargeStore(w *world) {
	var serve *process
	reportOnce("start", func() { serve = w.serve() })
	reportOnce("the audit after a start, until the process is idle", serve.awaitIdle)
	ago := func(period time.Duration) string { return time.Now().Add(-period).Format(time.RFC3339) }
	serve.reportGet("/v1/status")
	serve.reportGet("/v1/activity")
	serve.reportGet("/metrics")
	serve.reportGet("/v1/usage")
	serve.reportGet("/v1/usage?by=day,account")
	serve.reportGet("/v1/conversations?account=*")
	serve.reportListing("latest", url.Values{})
	serve.reportListing("one account", url.Values{"account": {accountName(7)}})
	serve.reportListing("failed", url.Values{"state": {"failed"}})
	serve.reportListing("until three weeks ago", url.Values{"until": {ago(21 * 24 * time.Hour)}})
	serve.reportListing("since half an hour ago", url.Values{"since": {ago(30 * time.Minute)}})
	serve.reportListing("a model of the oldest turns", url.Values{"model": {earlyModel}})
	serve.reportListing("a prefix of the oldest turns", url.Values{"prefix": {earlyPrefix}})
	serve.reportListing("an old conversation", url.Values{"account": {accountName(20)}, "conversation": {"chat-20"}})
	serve.reportListing("the long conversation", url.Values{"account": {turn.Operator}, "conversation": {"long"}})

	api, ctx := w.asAccount(accountName(30)), w.t.Context()
	report("NATS, an account's usage", func() { check.Value(api.Client.Usage(ctx, turn.UsageQuery{})) })
	report("NATS, an account's conversations in pages of 5", func() {
		for _, err := range api.Client.AllConversations(ctx, turn.ConversationQuery{Limit: 5}) {
			check.Must(w.t, err)
		}
	})
	w.reportCommand("status")
	w.reportCommand("usage", "--by", "account,model,user,day")
	w.reportCommand("turns", "--user", earlyUser)
	w.reportCommand("conversations", "--all-accounts")
	w.reportCommand("conversations", "--all-accounts", "--prefix", earlyPrefix)
	w.reportCommand("conversations", "--all-accounts", "--limit", "1000")
	w.reportCommand("export", "chat-20", "--account", accountName(20))
	w.reportCommand("export", "long")
	serve.stop()
	fmt.Println("With no service up, and so with none of the log in memory:")
	w.reportCommand("turns")
	w.reportCommand("export", "chat-20", "--account", accountName(20))
	reportOnce("turnpike forget", func() { w.succeed(nil, "forget", "chat-20", "--account", accountName(20)) })
	w.serve()
	// A chat names the turn that it follows. This comes at once, before the audit has read the log into memory.
	api = w.asAccount(accountName(30))
	last := check.Value(api.Client.List(ctx, turn.Query{Conversation: "chat-30", Limit: 1})).Turns[0]
	reportOnce("NATS, a turn after the last of an old conversation", func() {
		api.Ask(turn.Request{Conversation: last.Conversation, After: last.ID, Model: instant, Message: "hi"})
	})
}

// awaitIdle returns once the process takes hardly more CPU than it needs to tell how much it has taken.
func (p *process) awaitIdle() {
	for before, used := 0.0, 1.0; used > 0.15; before += used {
		time.Sleep(time.Second)
		used = p.gauge("process_cpu_seconds_total") - before
	}
}

func backUpLargeStore(w *world) {
	file := w.path("large.backup")
	reportOnce("turnpike backup", func() { fmt.Print(w.succeed(nil, "backup", file)) })
	check.Must(w.t, os.RemoveAll(w.path("data")))
	reportOnce("turnpike restore", func() { w.succeed(nil, "restore", file) })
	reportOnce("start after the restore, until all is indexed", func() { w.serveIndexed() })
}
