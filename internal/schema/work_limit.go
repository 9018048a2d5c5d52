package schema

import (
	"errors"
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
// twice to a part that refers twice to another. The library cannot be cancelled, so this is a keyword that is added to
// every subschema, and that leaves the library by a panic.
type workLimit struct {
	stepsLeft int
	deadline  time.Time
	// linearSize is the size of the patterns that were compiled for Go's engine.
	linearSize int
}

func newWorkLimit(answerBytes int) *workLimit {
	return &workLimit{stepsLeft: leastSteps + answerBytes, deadline: time.Now().Add(longestCheck)}
}

// exceeded is the value of the limit's panic.
type exceeded struct{}

func (l *workLimit) run(validate func() error) (err error) {
	defer func() {
		switch value := recover(); value {
		case nil:
		case exceeded{}:
			err = ErrTooCostly
		default:
			panic(value)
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

func (l *workLimit) vocabulary() *jsonschema.Vocabulary {
	compile := func(_ *jsonschema.CompilerContext, schema map[string]any) (jsonschema.SchemaExt, error) {
		// A branch that fails on its type never reaches this keyword, so its parent pays for it.
		counter := stepCounter{limit: l, steps: 1}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			branches, _ := schema[keyword].([]any)
			counter.steps += len(branches)
		}
		return counter, nil
	}
	return &jsonschema.Vocabulary{URL: "turnpike:///work-limit", Compile: compile}
}

type stepCounter struct {
	limit *workLimit
	steps int
}

func (c stepCounter) Validate(*jsonschema.ValidatorContext, any) { c.limit.spend(c.steps) }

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
