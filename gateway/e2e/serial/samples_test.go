//go:build samples

package serial_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestFieldCapturesSurviveBeingSplitAtEveryByte(t *testing.T) {
	t.Parallel()
	wire := []string{"2017-01-03 03:34"}
	for m := 25; m <= 36; m++ {
		wire = append(wire, fmt.Sprint("2017-01-03 05:", m))
	}
	for name, want := range map[string]struct {
		station, kind string
		times         []string
		repeats, held int64
	}{
		"90003001_raw.txt":      {"90003", plugins.SurfaceMinute, []string{"2017-01-03 02:45", "2017-01-03 05:35", "2017-01-03 05:40"}, 1, 0},
		"90004001_wire.bin":     {"90004", plugins.SurfaceMinute, wire, 12, 0},
		"90004001_raw.txt":      {held: 25},
		"ynai_spec_example.txt": {held: 1},
		"52983_YHUMI00_ST.txt":  {"52983", plugins.Status, []string{"2026-06-09 01:41"}, 0, 0},
		"SH001_YISMO00_OB.txt":  {"SH001", plugins.SurfaceMinute, []string{"2025-11-25 06:42"}, 0, 0},
		"F6144_DMGD.txt":        {"F6144", plugins.SurfaceMinute, []string{"2022-10-09 02:26"}, 0, 0},
		"K8953_DMGD.txt":        {"K8953", plugins.SurfaceMinute, []string{"2022-06-07 07:06"}, 0, 0},
		"58047_DMGD.txt":        {"58047", plugins.SurfaceMinute, []string{"2022-02-18 01:46"}, 0, 0},
		"WXNo1_DMRD.txt":        {"WXNo1", plugins.RadiationMinute, []string{"2023-05-10 08:28"}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			capture, err := os.ReadFile(filepath.Join(os.Getenv("STATIONGATE_SAMPLES"), "cma", name))
			rig.Must(t, err)
			d, p := listening(t)
			for i := range capture {
				p.Write(capture[i : i+1])
				time.Sleep(50 * time.Microsecond)
			}
			accepted := int64(len(want.times))
			input := d.WaitStatus("every frame is counted", func(s rig.Status) bool {
				in := s.Input("aws")
				return in.Accepted+in.Repeats+in.Held >= accepted+want.repeats+want.held
			}).Input("aws")
			if input.Accepted != accepted || input.Repeats != want.repeats || input.Held != want.held {
				t.Errorf("the status says %+v", input)
			}
			var times []string
			for _, e := range d.awaitDelivered(len(want.times)) {
				times = append(times, strings.TrimSuffix(e.Get(plugins.OBSTime), ":00"))
				if e.Get(plugins.IIIII) != want.station || e.Kind != want.kind || !bytes.Contains(capture, e.Body) {
					t.Errorf("got %s", e.AppendJSON(nil))
				}
			}
			if slices.Sort(times); !slices.Equal(times, want.times) {
				t.Errorf("observed at %q", times)
			}
		})
	}
}
