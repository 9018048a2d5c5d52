package dispatcher

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/turnpike/turnpike/internal/schema"
	"github.com/turnpike/turnpike/turn"
)

// longestSchemaCheck is when a request's schemas are given up on. Usual ones take under a millisecond each.
const longestSchemaCheck = 5 * time.Second

// CheckSchemas refuses a broken schema of a tool or of the answer. name is what the caller calls the latter. An
// account's schemas are compiled one at a time, so that costly ones take a single processor from the other accounts.
func (s *Service) CheckSchemas(
	ctx context.Context, account string, tools []turn.Function, answer json.RawMessage, name string,
) error {
	if len(answer) == 0 && len(tools) == 0 {
		return nil
	}
	gate := s.capacity.gates.of(account).compiling
	waiting, cancel := context.WithTimeout(ctx, callWait)
	defer cancel()
	if gate.Acquire(waiting, 1) != nil {
		return turn.Refuse(turn.CodeUnavailable, "the account's earlier schemas are still being checked; try again")
	}
	defer gate.Release(1)

	began := time.Now()
	check := func(what string, text json.RawMessage) error {
		if len(text) == 0 {
			return nil
		}
		if time.Since(began) > longestSchemaCheck {
			return turn.Refuse(turn.CodeTooLarge,
				"the request's schemas take more than %s to check; send fewer or simpler ones", longestSchemaCheck)
		}
		if err := schema.Check(text); err != nil {
			return turn.Refuse(turn.CodeInvalid, "%s is not a valid JSON Schema: %v", what, err)
		}
		return nil
	}
	for _, tool := range tools {
		if err := check(fmt.Sprintf("the parameters value of tool %q", tool.Name), tool.Parameters); err != nil {
			return err
		}
	}
	return check(name, answer)
}
