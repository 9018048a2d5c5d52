package stub

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	longestLine = 300
	deltaBytes  = 64 << 10
	// longestLife is when a stub exits by itself, in case its test has died and left it waiting.
	longestLife = 10 * time.Minute
)

// The lines of Claude's stream-json that the stub prints.
const (
	deltaLine = `{"type":"stream_event","event":{"type":"content_block_delta","index":0,` +
		`"delta":{"type":"text_delta","text":%s}}}` + "\n"
	successLine = `{"type":"result","subtype":"success","result":%s,"session_id":%q,` +
		`"usage":{"input_tokens":3,"output_tokens":2}}` + "\n"
	failureLine = `{"type":"result","subtype":"success","is_error":true,"result":%s}` + "\n"
)

// namedFailures holds vendors' wordings under short names. A test cannot put such a wording into its prompt, because
// Turnpike gives no class to an error that only quotes the prompt.
var namedFailures = map[string]string{
	"busy":    "API Error: 529 overloaded",
	"limited": "API Error: 429 rate limit exceeded",
	"gone":    "session not found",
	"full":    "prompt is too long",
}

// run is one run of the stub.
type run struct {
	folder Folder
	step   Step
	answer strings.Builder
	locks  []*os.File
}

// runProgram reads the prompt from stdin, and answers it on stdout.
func runProgram(args []string) error {
	flags := flag.NewFlagSet("stub", flag.ExitOnError)
	time.AfterFunc(longestLife, func() { os.Exit(1) })
	r := run{step: Step{PID: os.Getpid(), Worker: os.Getenv(WorkerVariable)}}
	flags.StringVar((*string)(&r.folder), "folder", "", "where the record is")
	flags.StringVar(&r.step.Provider, "provider", "", "the backend's id")
	flags.StringVar(&r.step.Model, "model", "", "")
	flags.StringVar(&r.step.Session, "resume", "", "the session to resume")
	systemFile := flags.String("system-file", "", "")
	flags.Func("image", "", func(path string) error {
		image, err := os.ReadFile(path)
		r.step.Images = append(r.step.Images, len(image))
		return err
	})
	_ = flags.Parse(args) // It exits on an error.
	prompt, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	r.step.Resumed = r.step.Session != ""
	if !r.step.Resumed {
		r.step.Session = rand.Text()
	}
	text := strings.TrimRight(string(prompt), "\n")
	line := text[strings.LastIndexByte(text, '\n')+1:]
	r.step.Line = strings.ToValidUTF8(line[:min(len(line), longestLine)], "")
	start := r.step
	system, _ := os.ReadFile(*systemFile) // There is none on a resume.
	start.Prompt = string(prompt)
	start.System = string(system)
	start.Env = os.Environ()
	directives := strings.Fields(r.step.Line)
	if err := errors.Join(r.lock(directives), r.record("start", start)); err != nil {
		return err
	}
	if err = r.perform(line, directives); err != nil {
		fmt.Printf(failureLine, quote(err.Error()))
	}
	return errors.Join(err, r.record("end", r.step))
}

func (r *run) record(kind string, step Step) error {
	step.Kind, step.At = kind, time.Now()
	file, err := os.OpenFile(r.folder.path("record"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(step), file.Close())
}

// lock takes the locks that the directives name, and records an overlap if another run holds one. They are file locks,
// which the system releases however the process dies.
func (r *run) lock(directives []string) error {
	for _, directive := range directives {
		name, isLock := strings.CutPrefix(directive, "LOCK:")
		if !isLock {
			continue
		}
		file, err := os.Create(r.folder.path("lock-" + name))
		if err != nil {
			return err
		}
		r.locks = append(r.locks, file)
		if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			return r.record("overlap", r.step)
		}
	}
	return nil
}

// perform answers the line, obeying its directives. Its error is the failure that the run reports.
func (r *run) perform(line string, directives []string) error {
	for _, name := range []string{r.step.Provider, r.step.Worker} {
		message, _ := os.ReadFile(r.folder.path("broken-" + name)) // The file exists only after Folder.Break.
		if len(message) > 0 {
			return errors.New(string(message))
		}
	}
	r.say("echo: ")
	var tail []func()
	for _, directive := range directives {
		name, argument, _ := strings.Cut(directive, ":")
		first, second, _ := strings.Cut(argument, ":")
		count, _ := strconv.Atoi(first)  // Not every directive takes numbers.
		pause, _ := strconv.Atoi(second) // Only DELTAS takes two.
		switch name {
		case "SLEEP":
			time.Sleep(time.Duration(count) * time.Millisecond)
		case "GATE":
			r.awaitGate(argument)
		case "FAIL", "FAILRESUME":
			if name == "FAIL" || r.step.Resumed {
				wording := cmp.Or(namedFailures[first], strings.ReplaceAll(first, "_", " "))
				return errors.New(strings.TrimSpace(wording + " " + second))
			}
		case "DIE":
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		case "CHILD":
			if err := r.leaveChild(); err != nil {
				return err
			}
		case "BYTES":
			tail = append(tail, func() { r.say(strings.Repeat("x", count)) })
		case "DELTAS":
			tail = append(tail, func() {
				for range count {
					time.Sleep(time.Duration(pause) * time.Millisecond)
					r.say(" .")
				}
			})
		}
	}
	r.say(line)
	for _, add := range tail {
		add()
	}
	fmt.Printf(successLine, quote(r.answer.String()), r.step.Session)
	return nil
}

func (r *run) awaitGate(name string) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(r.folder.path("gate-" + name)); err == nil {
			return
		}
	}
}

func (r *run) leaveChild() error {
	child := exec.Command("/bin/sleep", strconv.Itoa(int(longestLife.Seconds())))
	child.Args[0] = r.folder.path("child")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		return err
	}
	step := r.step
	step.PID = child.Process.Pid
	return r.record("child", step)
}

func (r *run) say(text string) {
	r.answer.WriteString(text)
	for text != "" {
		delta := strings.ToValidUTF8(text[:min(len(text), deltaBytes)], "")
		if delta == "" {
			return
		}
		text = text[len(delta):]
		fmt.Printf(deltaLine, quote(delta))
	}
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always has a JSON form.
	return quoted
}
