package httpapi

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.yaml.in/yaml/v4"

	"github.com/turnpike/turnpike/internal/httpapi/anthropic"
	"github.com/turnpike/turnpike/internal/httpapi/httpio"
	"github.com/turnpike/turnpike/internal/httpapi/openai"
	"github.com/turnpike/turnpike/internal/httpapi/responses"
	"github.com/turnpike/turnpike/turn"
)

// These tests hold the file to the routes and types. The integration tests hold every response to the file.

type document struct {
	Paths map[string]map[string]struct {
		Security *[]struct{}
		Summary  string
	}
	Components struct{ Schemas map[string]schema }
}

type schema struct {
	Ref        string `yaml:"$ref"`
	Type       string
	Enum       []string
	Items      *schema
	Properties map[string]schema
}

func readDocument(t *testing.T) (doc document) {
	t.Helper()
	if err := yaml.Unmarshal(openAPI, &doc); err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestOpenAPIListsEveryRouteWithItsAccess(t *testing.T) {
	t.Parallel()
	served, described := map[string]access{}, map[string]access{}
	for path, methods := range (&server{metrics: prometheus.NewRegistry()}).routes() {
		for method, route := range methods {
			served[strings.ToLower(method)+" "+strings.ReplaceAll(path, "...", "")] = route.access
		}
	}
	for path, methods := range readDocument(t).Paths {
		for method, operation := range methods {
			needed := anyAccount
			if operation.Security != nil {
				needed = anyone
			} else if strings.Contains(operation.Summary, "operator's token") {
				needed = operator
			}
			described[method+" "+path] = needed
		}
	}
	if !maps.Equal(served, described) {
		t.Errorf("served    %v\ndescribed %v", served, described)
	}
}

func TestOpenAPISchemasHaveTheFieldsOfTheirTypes(t *testing.T) {
	t.Parallel()
	doc := readDocument(t)
	bodies := map[string]any{
		"Request": turn.Request{}, "Event": turn.Event{}, "Page": turn.Page{}, "ReplayOptions": replayOptions{},
		"Replayed": turn.Replayed{}, "Status": turn.Status{}, "Health": health{}, "Error": httpio.ProblemBody{},
		"ConversationPage": turn.ConversationPage{}, "UsageReport": turn.UsageReport{},
		"Activity": turn.Activity{}, "EndCooldowns": turn.EndCooldowns{}, "EndedCooldowns": turn.EndedCooldowns{},
		"CancelQueued": turn.CancelQueued{}, "CancelledPage": turn.CancelledPage{},
		"Decision": decisionBody{},
	}
	maps.Copy(bodies, openai.Bodies())
	maps.Copy(bodies, responses.Bodies())
	maps.Copy(bodies, anthropic.Bodies())
	for name, value := range bodies {
		doc.compare(t, name, doc.Components.Schemas[name], reflect.TypeOf(value))
	}
	listed := doc.Components.Schemas["Class"].Enum
	if !slices.EqualFunc(listed, turn.Classes(), func(a string, b turn.Class) bool { return a == string(b) }) {
		t.Errorf("the file has the classes %v, want %v", listed, turn.Classes())
	}
}

func (d document) compare(t *testing.T, path string, described schema, actual reflect.Type) {
	t.Helper()
	if described.Ref != "" {
		described = d.Components.Schemas[strings.TrimPrefix(described.Ref, "#/components/schemas/")]
	}
	if actual.Kind() == reflect.Pointer {
		actual = actual.Elem()
	}
	kind := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean",
		reflect.Int: "integer", reflect.Int64: "integer", reflect.Uint64: "integer",
		reflect.Float64: "number", reflect.Slice: "array", reflect.Struct: "object",
	}[actual.Kind()]
	if actual.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || actual == reflect.TypeFor[[]byte]() {
		kind = "string"
	}
	switch {
	case actual == reflect.TypeFor[json.RawMessage](): // It holds whatever JSON the file says.
	case described.Type != "" && described.Type != kind:
		t.Errorf("%s is described as %s, and is %s", path, described.Type, kind)
	case described.Items != nil:
		d.compare(t, path+"[]", *described.Items, actual.Elem())
	case described.Type == "object":
		left := maps.Clone(described.Properties)
		for _, field := range reflect.VisibleFields(actual) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if property, ok := left[name]; ok {
				d.compare(t, path+"."+name, property, field.Type)
			} else if field.IsExported() && !field.Anonymous && name != "-" {
				t.Errorf("%s.%s is missing from the file", path, name)
			}
			delete(left, name)
		}
		for name := range left {
			t.Errorf("%s.%s is only in the file", path, name)
		}
	}
}
