package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/internal/executor"
	"github.com/turnpike/turnpike/internal/link"
	"github.com/turnpike/turnpike/internal/policy"
	"github.com/turnpike/turnpike/internal/retry"
	"github.com/turnpike/turnpike/turn"
)

type modelsCommand struct{}

// listedModel is a line of what `models` prints in JSON.
type listedModel struct {
	turn.Model
	Default bool `json:"default"`
}

func (modelsCommand) Run(in *invocation) error {
	var catalog turn.Catalog
	ctx, err := in.open(link.Options{})
	if errors.Is(err, app.ErrNoStore) || err == nil && in.link.Private {
		in.sayf("No service is up; these are the models of this host.")
		catalog, err = hostCatalog(ctx, cmp.Or(in.Account, turn.Operator))
	} else if err == nil {
		catalog, err = in.catalog(ctx)
	}
	if err != nil {
		return err
	}
	models := slices.Concat(inState(catalog, true), inState(catalog, false))
	rows := [][]string{{"MODEL", "STATE", "ALIAS", ""}}
	for _, model := range models {
		listed, note := listedModel{Model: model, Default: model.Ref == catalog.Default}, ""
		if listed.Default {
			note = "(default)"
		}
		rows = append(rows, []string{model.Ref, string(model.State), cmp.Or(model.Alias, "-"), note})
		if in.JSON {
			in.printJSON(listed)
		}
	}
	if len(models) == 0 {
		in.sayf("The account may use no model that is known by name.")
	} else if !in.JSON {
		in.printTable(rows)
	}
	if !in.JSON && len(inState(catalog, false)) > 0 {
		in.sayf("On a worker's host, `turnpike doctor` says what a provider lacks.")
	}
	return nil
}

// inState returns the models that are ready, or else the others.
func inState(catalog turn.Catalog, ready bool) []turn.Model {
	return slices.DeleteFunc(slices.Clone(catalog.Models), func(model turn.Model) bool {
		return (model.State == turn.ModelReady) != ready
	})
}

// catalog returns the account's models. It gives a worker that has just started time to check its backends.
func (in *invocation) catalog(ctx context.Context) (turn.Catalog, error) {
	const checkWait, pause = 15 * time.Second, 100 * time.Millisecond
	isChecking := func(model turn.Model) bool { return model.State == turn.ModelChecking }
	waiting, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	for {
		catalog, err := in.link.Models(ctx)
		if err != nil || !slices.ContainsFunc(catalog.Models, isChecking) || !retry.Sleep(waiting, pause) {
			return catalog, err
		}
	}
}

// hostCatalog returns the account's models as a worker on this host would offer them.
func hostCatalog(ctx context.Context, account string) (turn.Catalog, error) {
	cfg, findings, err := inspectHost(ctx)
	if err != nil {
		return turn.Catalog{}, err
	}
	states := map[string]turn.ModelState{}
	for _, finding := range findings {
		if finding.Err == nil && finding.Login.Problem != "" {
			states[finding.Provider] = turn.ModelNoLogin
		} else if finding.Err == nil {
			states[finding.Provider] = turn.ModelReady
		}
	}
	catalog := policy.Catalog(cfg, account)
	for index, model := range catalog.Models {
		state, offered := states[turn.ProviderOf(model.Ref)]
		catalog.Models[index].State, catalog.Models[index].Offered = cmp.Or(state, turn.ModelUnavailable), offered
	}
	return catalog, ctx.Err()
}

// inspectHost checks this host's backends without starting a worker, which would take the turns that wait.
func inspectHost(ctx context.Context) (*config.Config, []executor.Finding, error) {
	settings, err := app.LoadSettings()
	if err != nil {
		return nil, nil, err
	}
	cfg, err := app.LoadConfig(settings)
	if err != nil {
		return nil, nil, err
	}
	findings, err := executor.Inspect(ctx, settings, cfg)
	return cfg, findings, err
}

// checkModelChosen fails if neither the request nor the config names a model. how tells the user a way to name one.
func (in *invocation) checkModelChosen(ctx context.Context, request turn.Request, how string) error {
	if request.Model != "" || request.Agent != "" {
		return nil
	}
	catalog, err := in.catalog(ctx)
	if err == nil && catalog.Default == "" {
		return program.Usagef("no model is given; %s, or set agents.defaults.model in the config. %s",
			how, describeUsable(catalog))
	}
	return nil // If the models cannot be listed, the turn's own error will do.
}

func describeUsable(catalog turn.Catalog) string {
	var usable strings.Builder
	for _, model := range inState(catalog, true) {
		usable.WriteString("\n  " + model.Ref)
		if model.Alias != "" {
			usable.WriteString(" (or " + model.Alias + ")")
		}
	}
	if usable.Len() == 0 {
		return "No model is usable now; see `turnpike models` and `turnpike doctor`."
	}
	return "Usable now:" + usable.String()
}
