package schema

import (
	"runtime"
	"strings"
	"testing"
)

func TestAShortSchemaCannotTakeMuchMemory(t *testing.T) {
	repeats := `{"pattern":"` + strings.Repeat("a{999}b{998}", 100) + `"},`
	schema := []byte(`{"anyOf":[` + strings.Repeat(repeats, 20) + `{"pattern":"^\\pL{2}$"}]}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	checked, fits, misfit := Check(schema), Validate(schema, `"éa"`), Validate(schema, `"12"`)
	runtime.ReadMemStats(&after)
	if checked != nil || fits != nil || misfit == nil {
		t.Errorf("got %v, %v and %v", checked, fits, misfit)
	}
	if megabytes := (after.TotalAlloc - before.TotalAlloc) >> 20; megabytes > 200 {
		t.Errorf("%d bytes of schema took %d MB", len(schema), megabytes)
	}
}

func TestOnlyAHugeNumberIsRefused(t *testing.T) {
	if err := Check([]byte(`{"items":{"maximum":1E+999999}}`)); err == nil || !strings.Contains(err.Error(), "1E+9") {
		t.Errorf("got %v", err)
	}
	if err := Check([]byte(`{"maximum":1.7976931348623157e+308,"minimum":5e-324}`)); err != nil {
		t.Error(err)
	}
}
