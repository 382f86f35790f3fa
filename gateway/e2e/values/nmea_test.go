//go:build servers

package values

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins/decode"
)

func TestNMEAValuesAgreeWithPynmea2(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), filepath.Join(rig.Root(), ".cache/instruments/bin/python"), "testdata/sentences.py").Output()
	rig.Must(t, err)
	var sentences map[string]map[string]*float64
	if rig.Must(t, json.Unmarshal(out, &sentences)); len(sentences) < 250 {
		t.Fatalf("only %d sentences", len(sentences))
	}
	decoder := decode.New(nil, nil)
	for line, want := range sentences {
		values := decoder([]byte(line))
		if len(values) != len(want) {
			t.Errorf("%s has %d values, want %d", line, len(values), len(want))
		}
		for _, v := range values {
			if n, known := want[v.Code]; !known || v.Raw || v.Usable() != (n != nil) || n != nil && *n != v.Number {
				t.Errorf("%s: pynmea2 does not read %+v", line, v)
			}
		}
	}
}
