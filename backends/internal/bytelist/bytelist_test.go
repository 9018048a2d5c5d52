package bytelist

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestAListActsLikeOneSlice(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var list List
		var want []byte
		// given has the slices that callers hold, and copies what those must still say at the end.
		var given, copies [][]byte
		hold := func(data []byte) { given, copies = append(given, data), append(copies, bytes.Clone(data)) }
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				size := rapid.SampledFrom([]int{0, 1, 3, mergedBytes - 1, mergedBytes + 1}).Draw(t, "size")
				data := bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, size+2)
				hold(data)
				list.Add(data[:size])
				want = append(want, data[:size]...)
			},
			"skip": func(t *rapid.T) {
				hold(list.First())
				count := rapid.SampledFrom([]int{0, len(list.First()) / 2, len(list.First())}).Draw(t, "count")
				list.Skip(count)
				want = want[count:]
			},
			"join": func(t *rapid.T) {
				if hold(list.Join()); !bytes.Equal(list.Join(), want) {
					t.Fatal("the joined bytes differ")
				}
			},
			"clear": func(*rapid.T) { list.Clear(); want = nil },
			"": func(t *rapid.T) {
				endsWell := len(want) == 0 || len(list.First()) > 0 && list.EndsWith(want[len(want)-1])
				if list.Len() != len(want) || !bytes.HasPrefix(want, list.First()) || !endsWell {
					t.Fatalf("the list has %d bytes that differ from the %d added", list.Len(), len(want))
				}
			},
		})
		for index := range given {
			if !bytes.Equal(given[index], copies[index]) {
				t.Fatal("a slice that a caller holds was changed")
			}
		}
	})
}
