package main

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/turnpike/turnpike/internal/app"
	"github.com/turnpike/turnpike/internal/app/program"
	"github.com/turnpike/turnpike/turn"
)

type usageCommand struct {
	Since age             `placeholder:"7d" help:"Only from the day, in UTC, that was this long ago."`
	By    []turn.UsageKey `default:"account,model" placeholder:"KEY" help:"Any of account, model, user and day."`
}

var usageKeys = []turn.UsageKey{turn.ByAccount, turn.ByModel, turn.ByUser, turn.ByDay}

func (c usageCommand) Run(in *invocation) error {
	for _, key := range c.By {
		if !slices.Contains(usageKeys, key) {
			return program.Usagef("--by %q is not one of %v", key, usageKeys)
		}
	}
	ctx, err := in.openToRead()
	if errors.Is(err, app.ErrNoStore) {
		in.sayf("No usage: %v.", err)
		return nil
	} else if err != nil {
		return err
	}
	report, err := in.link.Usage(ctx, turn.UsageQuery{Since: c.Since.start(), By: c.By})
	switch {
	case err != nil:
		return err
	case len(report.Rows) == 0:
		in.sayf("No usage in %s.", in.link.Place)
	case in.JSON:
		for _, row := range report.Rows {
			in.printJSON(row)
		}
	default:
		in.printTable(c.table(report))
	}
	return nil
}

func (c usageCommand) table(report turn.UsageReport) [][]string {
	var heading []string
	for _, key := range c.By {
		heading = append(heading, strings.ToUpper(string(key)))
	}
	table := [][]string{append(heading, "TURNS", "FAILED", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE")}
	for _, row := range report.Rows {
		values := map[turn.UsageKey]string{
			turn.ByAccount: row.Account, turn.ByModel: row.Model, turn.ByUser: row.User, turn.ByDay: row.Day,
		}
		var cells []string
		for _, key := range c.By {
			cells = append(cells, cmp.Or(values[key], "-"))
		}
		for _, number := range []int64{row.Turns, row.Failed, row.Input, row.Output, row.CacheRead, row.CacheWrite} {
			cells = append(cells, strconv.FormatInt(number, 10))
		}
		table = append(table, cells)
	}
	return table
}
