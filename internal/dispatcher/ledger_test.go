package dispatcher

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/turnpike/turnpike/turn"
)

// Admissions, writes, results and the two halves of a measurement come in random order.
func TestAdmittedTurnsAndTheirResultsNeverPassTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	refusal := turn.Refuse(turn.CodeStoreFull, "full")
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var book ledger
		book.update(space{left: limit, refusal: refusal}, 1, nil, nil)
		var used int64
		var writing []*reservation
		var finishMeasuring func()
		open := map[turn.ID]int64{}
		for step := range 600 {
			ids := slices.Sorted(maps.Keys(open))
			switch action := random.IntN(4); {
			case action == 0:
				size := random.Int64N(200 << 10)
				wanted := &reservation{request: size, result: size + resultBytes}
				if book.reserve(wanted) == nil {
					writing = append(writing, wanted)
				}
			case action == 1 && len(writing) > 0:
				id := turn.ID(fmt.Sprint(step))
				used += writing[0].request
				open[id] = writing[0].result
				book.settle(writing[0], id)
				writing = writing[1:]
			case action == 2 && len(ids) > 0:
				used += open[ids[0]]
				delete(open, ids[0])
			case finishMeasuring == nil:
				covered, measured := book.settled(), space{left: limit - used, refusal: refusal}
				finishMeasuring = func() { book.update(measured, 1, ids, covered) }
			default:
				finishMeasuring()
				finishMeasuring = nil
			}
		}
		if used > limit || used < limit*9/10 {
			t.Fatalf("with seed %d, %d of %d bytes are used", seed, used, limit)
		}
	}
}
