package httpcaller

import (
	"bytes"
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

type openAPIResponse struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{ Schema *jsonschema.Schema }
}

// File holds the parts of an OpenAPI file that describe responses.
type File struct {
	Paths      map[string]map[string]struct{ Responses map[string]openAPIResponse }
	Components struct {
		Responses map[string]openAPIResponse
		Schemas   map[string]*jsonschema.Schema
	}
}

// OpenAPI returns the API's OpenAPI file.
var OpenAPI = sync.OnceValues(func() (file File, err error) {
	path, err := check.RepositoryPath("internal/httpapi/openapi.yaml")
	if err != nil {
		return file, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return file, err
	}
	// The validator takes JSON, and looks for shared schemas under $defs.
	text = bytes.ReplaceAll(text, []byte("#/components/schemas/"), []byte("#/$defs/"))
	var tree any
	if err := yaml.Unmarshal(text, &tree); err != nil {
		return file, err
	}
	text, err = json.Marshal(tree)
	if err != nil {
		return file, err
	}
	err = json.Unmarshal(text, &file)
	return file, err
})

// describedAs returns the schema that the OpenAPI file gives for a response's operation, status and content type.
func describedAs(t testing.TB, response *http.Response) *jsonschema.Resolved {
	t.Helper()
	file, err := OpenAPI()
	check.Must(t, err)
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
	_, hasStatus := operation.Responses[status]
	if !hasStatus && response.StatusCode >= http.StatusBadRequest {
		status = "default"
	}
	listed := operation.Responses[status]
	shared := file.Components.Responses[strings.TrimPrefix(listed.Ref, "#/components/responses/")]
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	schema := cmp.Or(listed.Content[mediaType].Schema, shared.Content[mediaType].Schema)
	if schema == nil {
		t.Fatalf("openapi.yaml has no %s response in %q for %s", response.Status, mediaType, path)
	}
	withShared := &jsonschema.Schema{AllOf: []*jsonschema.Schema{schema}, Defs: file.Components.Schemas}
	resolved, err := withShared.Resolve(nil)
	check.Must(t, err)
	return resolved
}
