package main

import (
	"iter"

	"github.com/turnpike/turnpike/turn"
)

// pageSize returns the size of page to ask for under a --limit. One more than the limit shows whether the list was cut.
func pageSize(limit uint32) int {
	if limit == 0 {
		return turn.MaxPageTurns
	}
	return min(int(limit)+1, turn.MaxPageTurns)
}

// printListing prints up to limit items, or all for 0, as JSON or as a table.
func printListing[Item any](
	in *invocation, noun string, items iter.Seq2[Item, error], limit uint32,
	heading []string, rowsOf func(Item) [][]string,
) error {
	rows := [][]string{heading}
	listed, cut := uint32(0), false
	for item, err := range items {
		if err != nil {
			return err
		}
		cut = limit > 0 && listed == limit
		if cut || in.broken() {
			break
		}
		listed++
		if in.JSON {
			in.printJSON(item)
		} else {
			rows = append(rows, rowsOf(item)...)
		}
	}
	if len(rows) > 1 {
		in.printTable(rows)
	}
	if listed == 0 {
		in.sayf("No such %s in %s.", noun, in.link.Place)
	} else if cut {
		in.sayf("There are more; --limit 0 lists all.")
	}
	return nil
}
