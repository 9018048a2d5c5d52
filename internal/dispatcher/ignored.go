package dispatcher

import (
	"context"

	"github.com/turnpike/turnpike/internal/budget"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

// Ignored returns what a model would go without of a turn's request. Until a turn has its answer, its own Ignored is
// that of the first model in its chain.
func (s *Service) Ignored(ctx context.Context, account string, id turn.ID, model string) ([]turn.Option, error) {
	reading := budget.Hold{Budget: budget.Reads, Account: account}
	defer reading.Release()
	request, err := s.Request(budget.WithReply(ctx, reading.Cover), account, id)
	if err != nil {
		return nil, err
	}
	return ignoredBy(s.Config(), model, request), nil
}

// ignoredBy returns what a model will go without, so that a caller that streams can be told at once. The answer
// replaces it with what holds for the model that gave it.
func ignoredBy(current *config.Config, ref string, request turn.Request) []turn.Option {
	id, model := turn.SplitModel(ref)
	provider := current.Providers[id]
	traits := provider.Driver.Traits()
	if provider.Config.Command == "" && provider.Backend.NewDriver == nil && !traits.TakesHistory {
		return nil // This is a plugin's backend, which only its workers know.
	}
	return traits.Ignored(provider.Config.Model(model), request)
}
