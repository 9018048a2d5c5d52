package integration

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/turnpike/turnpike/internal/testkit/check"
)

var (
	releasePrograms = flag.String("release-programs", "", "a folder with the built programs of an earlier release")
	compareRounds   = flag.Int("rounds", 0, "how often a benchmark runs each build, in place of its own number")
)

// buildPrograms runs scripts/build-programs, and returns the folder that it prints.
func buildPrograms(args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command("../scripts/build-programs", args...)
	cmd.Stderr = &complaint
	folder, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &complaint)
	}
	return strings.TrimSpace(string(folder)), nil
}

var buildTree = sync.OnceValues(func() (string, error) { return buildPrograms() })

// currentPrograms returns a folder with the working tree's programs, built as a release is.
func currentPrograms(t testing.TB) string {
	t.Helper()
	folder, err := buildTree()
	check.Must(t, err)
	return folder
}

// givenPrograms returns the folder that -release-programs names.
func givenPrograms(t testing.TB) string {
	t.Helper()
	folder := check.Value(filepath.Abs(*releasePrograms))
	if _, err := os.Stat(filepath.Join(folder, "turnpike")); err != nil {
		t.Fatalf("-release-programs must name a folder such as scripts/build-programs prints: %v", err)
	}
	return folder
}

// firstRelease is the commit whose programs must run beside today's. scripts/test builds it ahead of the tests.
const firstRelease = "2430ae1"

var buildFirstRelease = sync.OnceValues(func() (string, error) { return buildPrograms(firstRelease) })

// earlierPrograms returns a folder with the first release's programs, unless -release-programs names another.
func earlierPrograms(t testing.TB) string {
	t.Helper()
	if *releasePrograms != "" {
		return givenPrograms(t)
	}
	return check.Need(t, "history", buildFirstRelease)
}

// figures are what one run of a benchmark measured, by unit. A unit has no spaces.
type figures map[string]float64

// compareBuilds measures the working tree's programs, called "new", several times over, each time in a fresh
// speedWorld. With -release-programs it alternates them with those programs, called "old", so that both see the same
// machine. It prints each run, and then the medians and their ratios.
func compareBuilds(b *testing.B, rounds int, measure func(b *testing.B, w *world) figures) {
	b.Helper()
	if *compareRounds > 0 {
		rounds = *compareRounds
	}
	folders := map[string]string{"new": currentPrograms(b)}
	if *releasePrograms != "" {
		folders["old"] = givenPrograms(b)
	}
	builds := slices.Sorted(maps.Keys(folders))
	runs := map[string][]figures{}
	for round := 1; round <= rounds; round++ {
		for _, build := range builds {
			b.Run(fmt.Sprint(build, "-run", round), func(b *testing.B) {
				w := speedWorld(b)
				w.programs, w.earlier = folders[build], build == "old"
				measured := measure(b, w)
				measured.report(b)
				runs[build] = append(runs[build], measured)
			})
		}
		slices.Reverse(builds) // Neither build always runs second, on a machine that the other has warmed or worn.
	}
	if b.Failed() {
		return
	}
	now, before, ratios := medians(runs["new"]), medians(runs["old"]), figures{}
	b.Run("new-median", now.report)
	for unit, old := range before {
		if value, found := now[unit]; found && old != 0 {
			ratios[unit+"-ratio"] = value / old
		}
	}
	if len(before) > 0 {
		b.Run("old-median", before.report)
		b.Run("new-over-old", ratios.report)
	}
}

func (f figures) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range f {
		b.ReportMetric(value, unit)
	}
}

func medians(runs []figures) figures {
	byUnit, middle := map[string][]float64{}, figures{}
	for _, run := range runs {
		for unit, value := range run {
			byUnit[unit] = append(byUnit[unit], value)
		}
	}
	for unit, values := range byUnit {
		slices.Sort(values)
		middle[unit] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return middle
}
