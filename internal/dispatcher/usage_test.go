package dispatcher_test

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/turnpike/turnpike/internal/dispatcher"
	"github.com/turnpike/turnpike/internal/testkit/check"
	"github.com/turnpike/turnpike/internal/testkit/testfleet"
	"github.com/turnpike/turnpike/turn"
)

func usageRows(t *testing.T, service *dispatcher.Service, account string, query turn.UsageQuery) []turn.UsageRow {
	t.Helper()
	report, err := service.Usage(check.Context(t), account, query)
	check.Must(t, err)
	return report.Rows
}

func TestUsageOutlivesAForgetAndIsTheSameOnEveryDispatcher(t *testing.T) {
	fleet, first := start(t)
	web := fleet.Caller("web")
	web.Cancel(web.Submit(request("c", "cancelled")).ID)
	fleet.Worker("worker")
	web.Ask(request("c", "one"))
	fleet.Operator().Ask(request("c", "two"))
	web.Forget("c")

	tokens := turn.Usage{Input: 3, Output: 2}
	want := []turn.UsageRow{
		{Account: turn.Operator, Model: "stub-cli/m", Turns: 1, Usage: tokens},
		{Account: "web", Model: "stub-cli/m", Turns: 2, Usage: tokens},
	}
	for _, service := range []*dispatcher.Service{first, fleet.Dispatcher().Service} {
		check.Equal(t, usageRows(t, service, turn.Operator, turn.UsageQuery{}), want)
		check.Equal(t, usageRows(t, service, "web", turn.UsageQuery{}), want[1:])
		check.Equal(t, usageRows(t, service, "new", turn.UsageQuery{}), []turn.UsageRow{})
		check.Equal(t, len(usageRows(t, service, "web", turn.UsageQuery{Since: time.Now().Add(48 * time.Hour)})), 0)
	}
	_, err := first.Usage(check.Context(t), "web", turn.UsageQuery{By: []turn.UsageKey{"colour"}})
	check.Mentions(t, err, `"colour"`)
}

func TestAlertsNameMetricsThatExistBeforeAnyTurn(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{Config: `{accounts: {web: {tokensPerDay: 10}}}`})
	exists := map[string]bool{}
	for _, family := range check.Value(fleet.Dispatcher().Metrics.Gather()) {
		exists[family.GetName()] = true
	}
	rules := check.Value(os.ReadFile(check.Value(check.RepositoryPath("deploy/alerts.yml"))))
	names := regexp.MustCompile(`turnpike_\w+`).FindAllString(string(rules), -1)
	check.Equal(t, len(names) > 0, true)
	for _, name := range append(names, "turnpike_account_tokens_total", "turnpike_fallbacks_total") {
		if !exists[name] {
			t.Errorf("a dispatcher has no metric %s", name)
		}
	}
}

func TestAccountsThatTheConfigDoesNotNameShareOneLabel(t *testing.T) {
	t.Parallel()
	fleet := testfleet.New(t, testfleet.Options{Config: `{accounts: {web: {weight: 2}}}`})
	served := fleet.Serve()
	for _, account := range []string{"web", "one", "two"} {
		fleet.Caller(account).Ask(request("c", "hello"))
	}
	tokens := map[string]float64{}
	check.Eventually(t, "the tokens to be counted", func() bool {
		clear(tokens)
		for _, family := range check.Value(served.Metrics.Gather()) {
			for _, metric := range family.GetMetric() {
				if family.GetName() == "turnpike_account_tokens_total" {
					tokens[metric.GetLabel()[0].GetValue()] += metric.GetCounter().GetValue()
				}
			}
		}
		return tokens["web"]+tokens[turn.UsageOther] == 15
	})
	check.Equal(t, tokens, map[string]float64{turn.Operator: 0, "web": 5, turn.UsageOther: 10})
}
