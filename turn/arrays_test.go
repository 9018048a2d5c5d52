package turn

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestALongArrayIsRefusedByNameBeforeItIsDecoded(t *testing.T) {
	for _, field := range []string{"history", "images", "fallbacks"} {
		body := []byte(`{"message":"x","` + field + `":[` + strings.Repeat("null,", 3*MaxArrayItems) + "null]}")
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = Decode[Request](body) })
		named := err != nil && AsRefusal(err).Code == CodeTooLarge && strings.Contains(err.Error(), field)
		if !named || allocations > 15 {
			t.Errorf("%s: %v after %v allocations", field, err, allocations)
		}
	}
}

func FuzzCountItems(f *testing.F) {
	for _, seed := range []string{`{"a":[1,[ ],{"b":"[,\\","c":"\",["}],"d":[[2,3]]}`, `]]"`, `["\`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := CountItems(data)
		if err != nil || !json.Valid(data) {
			return
		}
		want := 0
		inArray := []bool{false}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			if token == json.Delim(']') || token == json.Delim('}') {
				inArray = inArray[:len(inArray)-1]
				continue
			}
			if inArray[len(inArray)-1] {
				want++
			}
			if opening, ok := token.(json.Delim); ok {
				inArray = append(inArray, opening == '[')
			}
		}
		if got != want {
			t.Errorf("counted %d, not %d", got, want)
		}
	})
}
