package dispatcher

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/lanes/scheduler"
	"github.com/turnpike/turnpike/turn"
)

// accountLabel returns the account if the config names it. The others share one label, since a NATS caller may invent
// any number of accounts.
func accountLabel(current *config.Config, account string) string {
	_, named := current.Accounts[account]
	hasToken := func(token config.Token) bool { return token.Account == account }
	if named || account == turn.Operator || slices.ContainsFunc(current.Tokens, hasToken) {
		return account
	}
	return turn.UsageOther
}

// accountLabels returns all that accountLabel can.
func accountLabels(current *config.Config) []string {
	labels := slices.AppendSeq([]string{turn.Operator, turn.UsageOther}, maps.Keys(current.Accounts))
	for _, token := range current.Tokens {
		labels = append(labels, token.Account)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

type accountMetrics struct{ turns, tokens *prometheus.CounterVec }

func newAccountMetrics() accountMetrics {
	counter := func(name, help, label string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"account", label})
	}
	return accountMetrics{
		turns:  counter("turnpike_account_turns_total", "Finished turns, by account and state.", "state"),
		tokens: counter("turnpike_account_tokens_total", "Tokens of all attempts, by account and kind.", "kind"),
	}
}

func (m accountMetrics) startAtZero(current *config.Config) {
	for _, label := range accountLabels(current) {
		for _, state := range []turn.State{turn.Succeeded, turn.Failed, turn.Cancelled} {
			m.turns.WithLabelValues(label, string(state))
		}
		m.addTokens(label, turn.Usage{})
	}
}

func (m accountMetrics) observe(current *config.Config, event lanes.LogEvent) {
	if event.Charge == nil && !event.LacksCharge() {
		return
	}
	label := accountLabel(current, event.ID.Account())
	if event.Kind == lanes.Finished {
		m.turns.WithLabelValues(label, string(event.State)).Inc()
	}
	if event.Charge != nil {
		m.addTokens(label, event.Charge.Tokens.Plausible())
	}
}

func (m accountMetrics) addTokens(label string, tokens turn.Usage) {
	m.tokens.WithLabelValues(label, "input").Add(float64(tokens.Input))
	m.tokens.WithLabelValues(label, "output").Add(float64(tokens.Output))
	m.tokens.WithLabelValues(label, "cache_read").Add(float64(tokens.CacheRead))
	m.tokens.WithLabelValues(label, "cache_write").Add(float64(tokens.CacheWrite))
}

var (
	accountWaitingGauge = accountGauge("turnpike_account_waiting", "Turns waiting, by account.")
	accountRunningGauge = accountGauge("turnpike_account_running", "Turns running, by account.")
	accountBudgetGauge  = accountGauge("turnpike_account_budget_used_ratio", "Today's tokens over tokensPerDay.")
)

func accountGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"account"}, nil)
}

// accountGauges is a collector that counts the accounts' open turns at each scrape.
type accountGauges struct{ service *Service }

func (accountGauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{accountWaitingGauge, accountRunningGauge, accountBudgetGauge} {
		descriptions <- description
	}
}

func (g accountGauges) Collect(gauges chan<- prometheus.Metric) {
	current := g.service.Config()
	type openTurns struct{ waiting, running float64 }
	byLabel := map[string]*openTurns{}
	for _, label := range accountLabels(current) {
		byLabel[label] = &openTurns{}
	}
	g.service.scheduler.EachOpen(func(open *scheduler.OpenTurn) {
		counts, named := byLabel[open.ID.Account()]
		if !named {
			counts = byLabel[turn.UsageOther]
		}
		if open.Waiting() {
			counts.waiting++
		} else {
			counts.running++
		}
	})
	for label, counts := range byLabel {
		gauges <- prometheus.MustNewConstMetric(accountWaitingGauge, prometheus.GaugeValue, counts.waiting, label)
		gauges <- prometheus.MustNewConstMetric(accountRunningGauge, prometheus.GaugeValue, counts.running, label)
		budget := current.Accounts[label].TokensPerDay
		var used float64
		if budget > 0 {
			used = float64(g.service.tokensToday(label)) / float64(budget)
		}
		gauges <- prometheus.MustNewConstMetric(accountBudgetGauge, prometheus.GaugeValue, used, label)
	}
}
