package config

import (
	"math"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

// The largest values of an account's weight and limits.
const (
	mostWeight = 1_000_000
	mostTurns  = 1_000_000_000
	mostTokens = 1_000_000_000_000_000
)

// AllowsModel reports whether the account's own list of models, if it has one, admits ref.
func (a Account) AllowsModel(ref string) bool {
	return len(a.Models) == 0 || slices.ContainsFunc(a.Models, func(entry string) bool { return covers(entry, ref) })
}

func (l *loader) readAccounts(accounts *document.Node) {
	l.config.Accounts = map[string]Account{}
	for _, node := range l.decoder.Members(accounts) {
		var entry struct {
			Agents []string `json:"agents"`
			Models []string `json:"models"`

			Approve            bool `json:"approve"`
			MayReadWorkerFiles bool `json:"mayReadWorkerFiles"`

			Weight       *document.Node `json:"weight"`
			MaxRunning   *document.Node `json:"maxRunning"`
			MaxWaiting   *document.Node `json:"maxWaiting"`
			TokensPerDay *document.Node `json:"tokensPerDay"`
		}
		l.decoder.Strict(node, &entry)
		if err := turn.CheckAccount(node.Name); err != nil {
			l.failf(node, "%w", err)
		} else if node.Name == turn.Operator && (entry.Agents != nil || entry.Models != nil) {
			l.failf(node, "this is the operator's account, which may use everything; "+
				"choose another name, or give it only a weight and limits")
		}
		account := Account{
			Approve:            entry.Approve,
			MayReadWorkerFiles: entry.MayReadWorkerFiles,
			Weight:             int(l.readAmount(entry.Weight, mostWeight, "a weight of 1")),
			MaxRunning:         int(l.readAmount(entry.MaxRunning, mostTurns, "no limit")),
			MaxWaiting:         int(l.readAmount(entry.MaxWaiting, mostTurns, "no limit")),
			TokensPerDay:       l.readAmount(entry.TokensPerDay, mostTokens, "no limit"),
		}
		for i, name := range entry.Agents {
			id := strings.ToLower(name)
			if _, known := l.config.Agents[id]; !known {
				suggestion := document.Suggest(id, l.config.AgentIDs())
				l.failf(node.Get("agents").Index(i), "unknown agent %.80q; %s", name, suggestion)
			}
			account.Agents = append(account.Agents, id)
		}
		if entry.Models != nil && len(entry.Models) == 0 {
			l.failf(node.Get("models"), "is empty; list the account's models, or remove this key to allow all")
		}
		for i, model := range entry.Models {
			account.Models = AppendModel(account.Models, l.resolveGrantedModel(node.Get("models").Index(i), model))
		}
		l.config.Accounts[node.Name] = account
	}
}

// readAmount reads a whole number from 1 to most, and returns 0 if there is none. A 0 in the file is refused, since it
// could mean either nothing or no limit. otherwise says what holds without the key.
func (l *loader) readAmount(node *document.Node, most int64, otherwise string) int64 {
	if !node.Present() {
		return 0
	}
	var amount float64
	l.decoder.Strict(node, &amount)
	if amount != math.Trunc(amount) || amount < 1 || amount > float64(most) {
		l.failf(node, "must be a whole number from 1 to %d; remove this key for %s", most, otherwise)
		return 0
	}
	return int64(amount)
}

// readTokens sets an unset variable aside as TokensErr, so that a worker can share the file without the secrets.
func (l *loader) readTokens(list *document.Node) {
	if lacking := l.readSecrets(func() { l.decodeTokens(list) }); lacking != nil {
		l.config.Tokens, l.config.TokensErr = nil, lacking
	}
}

func (l *loader) decodeTokens(list *document.Node) {
	l.decoder.Strict(list, &l.config.Tokens)
	seen := map[string]bool{}
	for i, token := range l.config.Tokens {
		node := list.Index(i)
		tokenErr := settings.CheckToken(token.Token)
		accountErr := turn.CheckAccount(token.Account)
		switch {
		case token.Token == "":
			l.failf(node.Get("token"), "is missing; give a long random secret")
		case tokenErr != nil:
			l.failf(node.Get("token"), "%w", tokenErr)
		case seen[token.Token]:
			l.failf(node.Get("token"), "an earlier entry has the same token; give each its own")
		case accountErr != nil:
			l.failf(node.Get("account"), "%w", accountErr)
		}
		seen[token.Token] = true
	}
}
