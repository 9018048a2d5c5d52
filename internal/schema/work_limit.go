package schema

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// leastSteps is the work allowed for any answer. A longer one gets a step more for each of its bytes.
	leastSteps = 200_000
	// longestCheck bounds what steps do not measure, such as the time that a pattern takes.
	longestCheck = 5 * time.Second
)

// ErrTooCostly says that a validation was given up, so that the answer may be right or wrong.
var ErrTooCostly = errors.New("checking it against the schema takes too long; simplify the schema")

// workLimit stops a validation that takes too many steps. A few lines of schema can ask for billions, by referring
// twice to a part that refers twice to another. The library cannot be cancelled, so every subschema gets a check that
// counts, and that leaves the library by a panic.
type workLimit struct {
	stepsLeft int
	deadline  time.Time
	// linearSize is the size of the patterns that were compiled for Go's engine.
	linearSize int
}

// exceeded is the value of the limit's panic.
type exceeded struct{}

// run also catches a panic of the library's own, which would otherwise end the turns of every account.
func (l *workLimit) run(validate func() error) (err error) {
	defer func() {
		switch value := recover(); value {
		case nil:
		case exceeded{}:
			err = ErrTooCostly
		default:
			err = fmt.Errorf("it could not be checked against the schema: %v", value)
		}
	}()
	return validate()
}

func (l *workLimit) spend(steps int) {
	l.stepsLeft -= steps
	if l.stepsLeft < 0 || time.Now().After(l.deadline) {
		panic(exceeded{})
	}
}

// vocabulary has no keywords. It is the library's way to visit each subschema as it is compiled.
func (l *workLimit) vocabulary() *jsonschema.Vocabulary {
	compile := func(compiler *jsonschema.CompilerContext, _ map[string]any) (jsonschema.SchemaExt, error) {
		l.count(compiler.Enqueue(nil))
		return nil, nil
	}
	return &jsonschema.Vocabulary{URL: "turnpike:///work-limit", Compile: compile}
}

// count has a subschema spend steps as part of its format, since the library checks that before it goes any deeper.
// A keyword of our own would come last, and be skipped wherever the value does not fit.
func (l *workLimit) count(subschema *jsonschema.Schema) {
	// A branch that fails on its type never gets as far as its format, so its parent pays for it.
	steps := 1 + len(subschema.AllOf) + len(subschema.AnyOf) + len(subschema.OneOf)
	own := subschema.Format
	subschema.Format = &jsonschema.Format{Validate: func(value any) error {
		l.spend(steps)
		if own == nil {
			return nil
		}
		return own.Validate(value)
	}}
	if own != nil {
		// The library would check a format named "regex" by itself.
		subschema.Format.Name = strings.Replace(own.Name, "regex", "regular expression", 1)
	}
}

type backtracking struct {
	pattern *regexp2.Regexp
	limit   *workLimit
}

func (b backtracking) String() string { return b.pattern.String() }

func (b backtracking) MatchString(text string) bool {
	const longestMatch = time.Second
	b.limit.spend(1)
	b.pattern.MatchTimeout = longestMatch
	matches, err := b.pattern.MatchString(text)
	if err != nil {
		panic(exceeded{})
	}
	return matches
}
