package integration

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/turn"
)

// httpCaller calls a dispatcher's HTTP API, and holds every response to the OpenAPI file.
type httpCaller struct {
	t          testing.TB
	url, token string
}

func (p *process) httpAs(token string) httpCaller {
	return httpCaller{t: p.w.t, url: p.url, token: token}
}

// grantToken gives an account a token, and returns it.
func (w *world) grantToken(account string) string {
	auth, _ := w.config["auth"].(object)
	tokens, _ := auth["tokens"].([]object)
	token := "token-of-the-account-" + account
	w.set("auth.tokens", append(tokens, object{"token": token, "account": account}))
	return token
}

// grantAgent lets an account use the default agent on backends that have tools.
func (w *world) grantAgent(account string) { w.set("accounts."+account+".agents", []string{"main"}) }

// httpReply is a response whose body is still to be read.
type httpReply struct {
	*http.Response
	t      testing.TB
	lines  *bufio.Reader
	hangUp context.CancelFunc
	// schema is nil for a path or method that the API lacks.
	schema *jsonschema.Resolved
}

// call sends "METHOD /path" with a body that is a string or else becomes JSON, and headers as names and values.
func (c httpCaller) call(operation string, body any, headers ...string) httpReply {
	c.t.Helper()
	text, isText := body.(string)
	if !isText && body != nil {
		encoded, err := json.Marshal(body)
		must(c.t, err)
		text = string(encoded)
	}
	method, path, _ := strings.Cut(operation, " ")
	ctx, hangUp := context.WithCancel(within(c.t))
	c.t.Cleanup(hangUp)
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, strings.NewReader(text))
	must(c.t, err)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for index := 0; index < len(headers); index += 2 {
		request.Header.Set(headers[index], headers[index+1])
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // Ending its context closes it.
	must(c.t, err)
	return httpReply{Response: response, t: c.t, lines: bufio.NewReader(response.Body), hangUp: hangUp, schema: describedAs(c.t, response)}
}

func (r httpReply) text(status int) string {
	r.t.Helper()
	body, err := io.ReadAll(r.lines)
	must(r.t, err)
	if r.StatusCode != status {
		r.t.Fatalf("%s %s answered %d, want %d: %.500s", r.Request.Method, r.Request.URL.Path, r.StatusCode, status, body)
	}
	return string(body)
}

func (r httpReply) decode(data string, target any) {
	r.t.Helper()
	var value any
	must(r.t, json.Unmarshal([]byte(data), &value))
	if r.schema != nil {
		if err := r.schema.Validate(value); err != nil {
			r.t.Errorf("%.500s is not as openapi.yaml says: %v", data, err)
		}
	}
	must(r.t, json.Unmarshal([]byte(data), target))
}

func bodyOf[T any](r httpReply, status int) (body T) {
	r.t.Helper()
	r.decode(r.text(status), &body)
	return body
}

func (r httpReply) turn(status int) turn.Turn { r.t.Helper(); return bodyOf[turn.Turn](r, status) }

type httpProblem struct {
	Message, Code string
	Turn          turn.ID
}

// refused requires an error response whose message mentions cause.
func (r httpReply) refused(status int, cause string) httpProblem {
	r.t.Helper()
	problem := bodyOf[struct{ Error httpProblem }](r, status).Error
	if !strings.Contains(problem.Message, cause) {
		r.t.Errorf("%q does not mention %q", problem.Message, cause)
	}
	return problem
}

// frame returns the fields of the next server-sent event, with a comment under the empty name, or nil at the end.
func (r httpReply) frame() map[string]string {
	r.t.Helper()
	for fields := map[string]string{}; ; {
		line, err := r.lines.ReadString('\n')
		if err == io.EOF && line == "" && len(fields) == 0 {
			return nil
		}
		must(r.t, err)
		if line == "\n" {
			return fields
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
}

// event returns the next event of a turn's stream.
func (r httpReply) event() (event turn.Event) {
	r.t.Helper()
	frame := r.frame()
	for frame[""] != "" {
		frame = r.frame()
	}
	r.decode(frame["data"], &event)
	if frame["id"] != event.Cursor.String() || frame["event"] != string(event.Type) {
		r.t.Errorf("the id and name do not match the data: %.500v", frame)
	}
	return event
}

type openAPIResponse struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema *jsonschema.Schema }
}

type openAPIFile struct {
	Paths      map[string]map[string]struct{ Responses map[string]openAPIResponse }
	Components struct {
		Responses map[string]openAPIResponse
		Schemas   map[string]*jsonschema.Schema
	}
}

const openAPIPath = "../internal/httpapi/openapi.yaml"

var readOpenAPI = sync.OnceValues(func() (file openAPIFile, err error) {
	text, err := os.ReadFile(openAPIPath)
	var tree any
	if err == nil {
		err = yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "#/components/schemas/", "#/$defs/")), &tree)
	}
	if err == nil {
		text, err = json.Marshal(tree)
	}
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	return file, err
})

// describedAs returns the schema that the OpenAPI file gives for a response's operation, status and content type.
func describedAs(t testing.TB, response *http.Response) *jsonschema.Resolved {
	t.Helper()
	file, err := readOpenAPI()
	must(t, err)
	paths := http.NewServeMux()
	for path := range file.Paths {
		paths.Handle(path, http.NotFoundHandler())
	}
	_, path := paths.Handler(response.Request)
	operation, described := file.Paths[path][strings.ToLower(response.Request.Method)]
	if !described {
		return nil
	}
	status := strconv.Itoa(response.StatusCode)
	if _, listed := operation.Responses[status]; !listed && response.StatusCode >= http.StatusBadRequest {
		status = "default"
	}
	listed := operation.Responses[status]
	shared := file.Components.Responses[strings.TrimPrefix(listed.Ref, "#/components/responses/")]
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	schema := cmp.Or(listed.Content[mediaType].Schema, shared.Content[mediaType].Schema)
	if schema == nil {
		t.Fatalf("openapi.yaml has no %s response in %q for %s", response.Status, mediaType, path)
	}
	resolved, err := (&jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: file.Components.Schemas}).Resolve(nil)
	must(t, err)
	return resolved
}
