package integration

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/turnpike/turnpike/backends"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/turn"
)

// largeBody is a turn with much in its request or in its answer.
type largeBody struct {
	name string
	size int
	// request may add to the world's config.
	request func(w *world, size int) turn.Request
}

// bodyRoute is an API. prepare encodes the request, unless that is the client's work. send returns the reply's size.
type bodyRoute struct {
	name    string
	prepare func(w *world, serve *process, request turn.Request) (send func() int)
}

var (
	largeImages = largeBody{"images", 20 << 20, func(_ *world, size int) turn.Request { return withImages(2, size) }}
	longAnswer  = largeBody{"answer", 8 << 20, func(w *world, size int) turn.Request {
		w.config.AddStub("stub-cli", allowLongAnswers)
		return turn.Request{Model: "stub-cli/m", Message: fmt.Sprint("BYTES:", size)}
	}}
	overNATS = bodyRoute{"nats", func(w *world, _ *process, request turn.Request) func() int {
		api := w.asOperator()
		return func() int { return len(api.Ask(request).Text) }
	}}
	overTurns = overHTTP("turns", "/v1/turns?wait=true", func(request turn.Request) object {
		var body object
		_ = json.Unmarshal(check.Value(json.Marshal(request)), &body) // It has just been encoded.
		return body
	})
	overChat = overHTTP("chat", "/v1/chat/completions", func(request turn.Request) object {
		parts := []object{{"type": "text", "text": request.Message}}
		for _, image := range request.Images {
			parts = append(parts, object{"type": "image_url", "image_url": object{"url": dataURL(image.Data)}})
		}
		for _, file := range request.Files {
			attached := object{"filename": file.Name, "file_data": base64.StdEncoding.EncodeToString(file.Data)}
			parts = append(parts, object{"type": "file", "file": attached})
		}
		return object{"model": request.Model, "stream": true, "messages": []object{{"role": "user", "content": parts}}}
	})
	overResponses = overHTTP("responses", "/v1/responses", func(request turn.Request) object {
		parts := []object{{"type": "input_text", "text": request.Message}}
		for _, image := range request.Images {
			parts = append(parts, object{"type": "input_image", "image_url": dataURL(image.Data)})
		}
		return object{"model": request.Model, "input": []object{{"role": "user", "content": parts}}}
	})
	overMessages = overHTTP("messages", "/v1/messages", func(request turn.Request) object {
		parts := []object{{"type": "text", "text": request.Message}}
		for _, image := range request.Images {
			source := object{"type": "base64", "media_type": image.MimeType, "data": image.Data}
			parts = append(parts, object{"type": "image", "source": source})
		}
		messages := []object{{"role": "user", "content": parts}}
		return object{"model": request.Model, "max_tokens": 1 << 30, "messages": messages}
	})
)

// BenchmarkLargeBodies sends the largest images, and gets the longest answer, that the default limits allow.
func BenchmarkLargeBodies(b *testing.B) {
	for _, body := range []largeBody{largeImages, longAnswer} {
		for _, route := range []bodyRoute{overNATS, overTurns, overChat} {
			b.Run(body.name+"/"+route.name, func(b *testing.B) { compareBuilds(b, 3, body.over(route)) })
		}
	}
}

// BenchmarkOtherBodies tries other sizes and kinds of content, and the other APIs.
func BenchmarkOtherBodies(b *testing.B) {
	for _, body := range []largeBody{
		{"prompt", 2 << 20, func(_ *world, size int) turn.Request {
			return turn.Request{Model: instant, Message: prose(size)}
		}},
		{"one-image", 5 << 20, func(_ *world, size int) turn.Request { return withImages(1, size) }},
		{"200-images", 13 << 20, func(w *world, size int) turn.Request {
			w.setEnv("TURNPIKE_MAX_IMAGES=200")
			return withImages(200, size)
		}},
		{"plain-answer", 6 << 20, func(w *world, size int) turn.Request {
			check.Must(w.t, os.WriteFile(w.path("answer"), []byte(prose(size)), 0o600))
			const script = `case $(/bin/cat) in *long) /bin/cat "$0";; *) echo short;; esac`
			cat := backends.Config{
				Command: "/bin/sh", Args: []string{"-c", script, w.path("answer")},
				Input: backends.InputStdin, Output: backends.OutputText, SessionMode: backends.SessionNone,
			}
			allowLongAnswers(&cat)
			w.config.Backends["cat-cli"] = cat
			return turn.Request{Model: "cat-cli/m", Message: "long"}
		}},
	} {
		for _, route := range []bodyRoute{overNATS, overChat} {
			b.Run(body.name+"/"+route.name, func(b *testing.B) { compareBuilds(b, 1, body.over(route)) })
		}
	}
	files := largeBody{"files", 18 << 20, func(_ *world, size int) turn.Request {
		text := []byte(prose(size / 3))
		attached := []turn.File{{Name: "a.txt", Data: text}, {Name: "b.txt", Data: text}, {Name: "c.txt", Data: text}}
		return turn.Request{Model: instant, Message: "hi", Files: attached}
	}}
	// The first release has none of these, so they are measured by themselves.
	alone := func(body largeBody, routes ...bodyRoute) {
		for _, route := range routes {
			b.Run(body.name+"/"+route.name, func(b *testing.B) {
				w := speedWorld(b)
				w.programs = currentPrograms(b)
				body.over(route)(b, w).report(b)
			})
		}
	}
	alone(files, overNATS, overTurns, overChat)
	alone(largeImages, overResponses, overMessages)
	alone(longAnswer, overResponses, overMessages)
}

// over measures one turn on a new `turnpike serve`. The memory is that of its process, which holds the dispatcher, the
// worker and the NATS server. The figures that end in "-bodies" are multiples of the body's size.
func (body largeBody) over(route bodyRoute) func(*testing.B, *world) figures {
	return func(b *testing.B, w *world) figures {
		request := body.request(w, body.size)
		serve := w.serve()
		route.prepare(w, serve, turn.Request{Model: request.Model, Message: "hi"})()
		send := route.prepare(w, serve, request)
		idle, known := serve.memoryBytes("VmRSS")
		var replied int
		measured := figures{"ms": millisOf(func() { replied = send() })}
		if strings.HasSuffix(body.name, "answer") && replied < body.size-len(proseLine) {
			b.Fatalf("the reply has only %d bytes", replied)
		}
		if peak, _ := serve.memoryBytes("VmHWM"); known {
			measured["peak-MB"] = peak / (1 << 20)
			measured["peak-bodies"] = peak / float64(body.size)
			measured["above-idle-bodies"] = (peak - idle) / float64(body.size)
		}
		serve.stop()
		return measured
	}
}

// memoryBytes returns a figure of the kernel's, which unlike sampling misses no peak. Only Linux has it.
func (p *process) memoryBytes(field string) (_ float64, known bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	found := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return 0, false
	}
	return 1024 * check.Value(strconv.ParseFloat(string(found[1]), 64)), true
}

func overHTTP(name, path string, encode func(turn.Request) object) bodyRoute {
	return bodyRoute{name, func(w *world, serve *process, request turn.Request) func() int {
		body := check.Value(json.Marshal(encode(request)))
		return func() int {
			reply := serve.exchange(http.MethodPost, path, body)
			if bytes.Contains(reply, []byte(`"error":{`)) {
				w.t.Fatalf("%s: %.1000s", path, reply)
			}
			return len(reply)
		}
	}}
}

func allowLongAnswers(config *backends.Config) {
	config.Reliability.OutputLimits.MaxTurnRawChars = 64 << 20
}

// withImages returns a request with images that cannot be compressed, as real ones cannot.
func withImages(count, totalBytes int) turn.Request {
	request := turn.Request{Model: instant, Message: "hi"}
	random := rand.NewChaCha8([32]byte{})
	for range count {
		data := make([]byte, totalBytes/count)
		_, _ = random.Read(data) // It never fails.
		copy(data, "\x89PNG\r\n\x1a\n")
		request.Images = append(request.Images, turn.Image{MimeType: "image/png", Data: data})
	}
	return request
}

func dataURL(png []byte) string {
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(png)
}

// proseLine has characters of every length in UTF-8, and some that JSON escapes.
const proseLine = "Grüße, \"мир\"!\t<b>日本語のテキスト</b> 🙂 and some plain words to end the line.\n"

func prose(size int) string { return strings.Repeat(proseLine, size/len(proseLine)) }
