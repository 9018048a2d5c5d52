package dispatcher

import (
	"testing"

	"github.com/turnpike/turnpike/internal/config"
	"github.com/turnpike/turnpike/turn"
)

func TestTheLastOfTheStoreGoesToAccountsWithinTheirShare(t *testing.T) {
	t.Parallel()
	const room = 10_000
	accounts := map[string]config.Account{"heavy": {Weight: 3}}
	for name, test := range map[string]struct {
		stored   map[string]int64
		admitted bool
	}{
		"alone with room":       {map[string]int64{"me": 9400}, true},
		"alone at the end":      {map[string]int64{"me": 9500}, false},
		"above, but with room":  {map[string]int64{"me": 9000, "other": 100}, true},
		"above":                 {map[string]int64{"me": 5000, "other": 4600}, false},
		"within":                {map[string]int64{"me": 4600, "other": 5000}, true},
		"beside a heavier one":  {map[string]int64{"me": 4600, "heavy": 5000}, false},
		"within, at the last":   {map[string]int64{"me": 1000, "other": 8950}, false},
		"new, at the last":      {map[string]int64{"other": 9950}, true},
		"new, in no room":       {map[string]int64{"other": 9995}, false},
		"beside an emptied one": {map[string]int64{"me": 4600, "other": 5000, "heavy": 0}, true},
	} {
		var used int64
		for _, bytes := range test.stored {
			used += bytes
		}
		var book ledger
		book.update(space{used: used, left: room - used, refusal: turn.Refuse(turn.CodeStoreFull, "full")}, 1, nil, nil)
		book.setStored(test.stored)
		refusal := book.reserve(&reservation{request: 10, account: "me", accounts: accounts})
		if (refusal == nil) != test.admitted {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}
