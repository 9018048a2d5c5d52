package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/turnpike/turnpike/internal/config/document"
	"github.com/turnpike/turnpike/internal/settings"
	"github.com/turnpike/turnpike/turn"
)

func (c *Config) AgentIDs() []string { return slices.Sorted(maps.Keys(c.Agents)) }

func (l *loader) readAccounts(accounts *document.Node) {
	l.config.Accounts = map[string]Account{}
	for _, node := range l.Members(accounts) {
		var entry struct {
			Agents []string `json:"agents"`
			Models []string `json:"models"`
		}
		l.Strict(node, &entry)
		if err := turn.CheckAccount(node.Name); err != nil {
			l.Failf(node, "%w", err)
		} else if node.Name == turn.Operator {
			l.Failf(node, "this is the operator's account, which may use everything; choose another name")
		}
		var account Account
		for i, name := range entry.Agents {
			id := strings.ToLower(name)
			if _, known := l.config.Agents[id]; !known {
				l.Failf(node.Get("agents").Index(i), "unknown agent %.80q; %s", name, document.Suggest(id, l.config.AgentIDs()))
			}
			account.Agents = append(account.Agents, id)
		}
		if entry.Models != nil && len(entry.Models) == 0 {
			l.Failf(node.Get("models"), "is empty; list the account's models, or remove this key to allow all")
		}
		for i, model := range entry.Models {
			account.Models = AppendNew(account.Models, l.ref(node.Get("models").Index(i), model))
		}
		l.config.Accounts[node.Name] = account
	}
}

func (l *loader) readTokens(list *document.Node) {
	l.Strict(list, &l.config.Tokens)
	seen := map[string]bool{}
	for i, token := range l.config.Tokens {
		node := list.Index(i)
		tokenErr := settings.CheckToken(token.Token)
		accountErr := turn.CheckAccount(token.Account)
		switch {
		case token.Token == "":
			l.Failf(node.Get("token"), "is missing; give a long random secret")
		case tokenErr != nil:
			l.Failf(node.Get("token"), "%w", tokenErr)
		case seen[token.Token]:
			l.Failf(node.Get("token"), "an earlier entry has the same token; give each its own")
		case accountErr != nil:
			l.Failf(node.Get("account"), "%w", accountErr)
		}
		seen[token.Token] = true
	}
}
