package main

import (
	"reflect"
	"testing"
	"time"

	"github.com/turnpike/turnpike/turn"
)

func TestACooldownHasOneRowHoweverManyWorkersReportIt(t *testing.T) {
	t.Parallel()
	resting := func(login, model string, hours time.Duration) turn.Cooldown {
		until := time.Now().Add(hours*time.Hour + 30*time.Minute)
		return turn.Cooldown{Provider: "p", Identity: login, Model: model, Class: turn.ClassRateLimit, Until: until}
	}
	rows := cooldownRows([]turn.Cooldown{
		resting("a", "", 9), resting("b", "", 5), resting("a", "big", 4), resting("b", "", 3),
	})
	want := [][]string{{"p", "2", "5h", "rate_limit", "all"}, {"p", "1", "4h", "rate_limit", "big"}}
	if !reflect.DeepEqual(rows[1:], want) {
		t.Errorf("the rows are %q, want %q", rows[1:], want)
	}
}
