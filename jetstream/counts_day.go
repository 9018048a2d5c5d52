package jetstream

import (
	"cmp"
	"time"

	"github.com/turnpike/turnpike/lanes"
	"github.com/turnpike/turnpike/turn"
)

// These bounds keep an account's day within one NATS message, however many names the account invents. Past the first
// two, new users share a row for each model. Past the last two, new models share one row.
const (
	maxUserRows      = 1000
	maxUserNameBytes = 96 << 10
	maxRows          = maxUserRows + 100
	maxNameBytes     = maxUserNameBytes + 16<<10
)

// logPlace is a place in the log. History goes up whenever the log turns out to be an older copy, which uses the lost
// sequences again.
type logPlace struct {
	History uint64 `json:"history,omitempty"`
	Seq     uint64 `json:"seq"`
}

func (p logPlace) after(other logPlace) bool {
	return cmp.Or(cmp.Compare(p.History, other.History), cmp.Compare(p.Seq, other.Seq)) > 0
}

// dayKey names one account's usage on one day.
type dayKey struct{ account, day string }

func (k dayKey) tail() string { return k.account + "." + k.day }

func dayOf(at time.Time) string { return at.UTC().Format(time.DateOnly) }

// charge is what one entry of the log adds to a day.
type charge struct {
	place logPlace
	key   dayKey
	row   turn.UsageRow
}

// chargeOf takes an event that has a Charge.
func chargeOf(event lanes.LogEvent, history uint64) charge {
	row := turn.UsageRow{Model: event.Charge.Model, User: event.Charge.User, Usage: event.Charge.Tokens.Plausible()}
	if event.Kind == lanes.Finished {
		row.Turns = 1
	}
	if event.State == turn.Failed {
		row.Failed = 1
	}
	key := dayKey{account: event.ID.Account(), day: dayOf(event.Charge.At)}
	return charge{place: logPlace{History: history, Seq: event.Seq}, key: key, row: row}
}

type rowNames struct{ model, user string }

// dayCounts is the sum of all charges to one account's day, up to a place in the log. Whoever adds them gets the same
// rows, so the copy that reaches further can always replace another.
type dayCounts struct {
	Through logPlace        `json:"through"`
	Rows    []turn.UsageRow `json:"rows"`
	// Tokens is the total of all rows.
	Tokens int64 `json:"tokens"`

	// byNames has each row's index, and nameBytes the stored size of all names. The first add fills them in.
	byNames   map[rowNames]int
	nameBytes int
}

// add counts a charge, unless it is counted already. Charges must come in the log's order.
func (d *dayCounts) add(next charge) {
	if !next.place.after(d.Through) {
		return
	}
	d.Through = next.place
	d.Tokens += next.row.Total()
	index := d.rowFor(rowNames{model: next.row.Model, user: next.row.User})
	d.Rows[index].Add(next.row)
}

// rowFor returns the index of the row that takes the charges with these names.
func (d *dayCounts) rowFor(names rowNames) int {
	if d.byNames == nil {
		d.byNames = map[rowNames]int{}
		for index, row := range d.Rows {
			d.register(rowNames{model: row.Model, user: row.User}, index)
		}
	}
	if index, known := d.byNames[names]; known {
		return index
	}
	switch {
	case len(d.Rows) >= maxRows || d.nameBytes >= maxNameBytes:
		if _, known := d.byNames[rowNames{model: names.model, user: turn.UsageOther}]; !known {
			names.model = turn.UsageOther
		}
		names.user = turn.UsageOther
	case names.user != "" && (len(d.Rows) >= maxUserRows || d.nameBytes >= maxUserNameBytes):
		names.user = turn.UsageOther
	}
	if _, known := d.byNames[names]; !known {
		d.register(names, len(d.Rows))
		d.Rows = append(d.Rows, turn.UsageRow{Model: names.model, User: names.user})
	}
	return d.byNames[names]
}

func (d *dayCounts) register(names rowNames, index int) {
	d.byNames[names] = index
	d.nameBytes += len(encode(names.model)) + len(encode(names.user))
}
