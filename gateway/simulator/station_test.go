package simulator_test

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

var (
	station = simulator.Station{ID: "57494"}
	noon    = time.Date(2026, 7, 1, 12, 0, 0, 0, simulator.Beijing)
)

func checksumHolds(frame string) bool {
	if len(frame) < 8 {
		return false
	}
	total := 0
	for _, b := range []byte(frame[:len(frame)-7]) {
		total += int(b)
	}
	return strings.HasSuffix(frame, fmt.Sprintf(",%04d,ED", total%10000))
}

func TestBulletinsHaveTheirRealSizes(t *testing.T) {
	for kind, size := range map[string]int{
		plugins.SurfaceMinute: 500, plugins.SurfaceHourly: 1300, plugins.RadiationMinute: 360,
		plugins.RadiationHourly: 360, plugins.AcidRain: 300, plugins.Metadata: 500, plugins.Status: 9700,
	} {
		frame := station.Frame(kind, noon)
		_, file := station.File(kind, noon)
		for _, body := range [][]byte{frame, file} {
			if len(body) < size*98/100 || len(body) > size*102/100 {
				t.Errorf("%s has %d bytes, want about %d:\n%s", kind, len(body), size, body)
			}
		}
		if !checksumHolds(string(frame)) {
			t.Errorf("wrong checksum in %s", frame)
		}
	}
	if frame := station.AppendBenchFrame([]byte("x"), noon)[1:]; len(frame) != 515 || !checksumHolds(string(frame)) {
		t.Errorf("the benchmark frame has %d bytes: %s", len(frame), frame)
	}
}

func TestFramesCountTheirFieldsInEveryLayout(t *testing.T) {
	for layout, at := range map[simulator.Layout]int{simulator.Short: 3, simulator.WithPosition: 6, simulator.WithVersion: 7} {
		frame := simulator.Station{ID: "A1135B", Layout: layout}.Frame(plugins.SurfaceHourly, noon)
		fields := strings.Split(string(frame), ",")[at:]
		elements, _ := strconv.Atoi(fields[4])
		flags, _ := strconv.Atoi(fields[5])
		if !slices.Equal(fields[:4], []string{"YACS", "000", "20260701120000", "160"}) ||
			len(fields) != 6+2*elements+1+2*flags+2 || len(fields[6+2*elements]) != elements {
			t.Errorf("layout %d: %s", layout, frame)
		}
	}
}

func TestStatusFileIsXML(t *testing.T) {
	_, body := station.File(plugins.Status, noon)
	var status struct{ Sensor []struct{} }
	if err := xml.Unmarshal(body, &status); err != nil || len(status.Sensor) < 10 {
		t.Fatalf("%d sensors, %v", len(status.Sensor), err)
	}
}

func TestOnlySeedStationAndTimeDecideTheWeather(t *testing.T) {
	readings := func(s simulator.Station, at time.Time) []byte { return s.Frame(plugins.SurfaceMinute, at)[60:480] }
	first := readings(station, noon)
	for _, other := range [][]byte{
		readings(station, noon.Add(time.Minute)),
		readings(simulator.Station{ID: "57495"}, noon),
		readings(simulator.Station{ID: "57494", Seed: 1}, noon),
	} {
		if bytes.Equal(first, other) {
			t.Errorf("the readings did not change: %s", first)
		}
	}
	if again := readings(station, noon.UTC()); !bytes.Equal(first, again) {
		t.Errorf("first %s, then %s", first, again)
	}
}

func TestTemperatureMovesAsWeatherDoes(t *testing.T) {
	var day []int
	for minute := range 24 * 60 {
		_, rest, _ := strings.Cut(string(station.Frame(plugins.SurfaceMinute, noon.Add(time.Duration(minute)*time.Minute))), ",AAA5,")
		tenths, err := strconv.Atoi(rest[:4])
		if err != nil || minute > 0 && max(tenths-day[minute-1], day[minute-1]-tenths) > 10 {
			t.Fatalf("minute %d: %s after %v", minute, rest[:4], day)
		}
		day = append(day, tenths)
	}
	if low, high := slices.Min(day), slices.Max(day); low < 100 || high > 420 || high-low < 30 {
		t.Errorf("a July day from %d to %d tenths of a degree", low, high)
	}
}

func TestADayHas4369BulletinsBesideMetadata(t *testing.T) {
	n := 0
	for minute := range 24 * 60 {
		for _, kind := range simulator.Kinds {
			if kind != plugins.Metadata && station.Due(kind, time.Date(2026, 7, 1, 0, minute, 0, 0, time.UTC)) {
				n++
			}
		}
	}
	if n != 4369 {
		t.Errorf("got %d", n)
	}
}

func TestFolderGetsEveryMinuteAtAnySpeed(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		clock := simulator.NewClock(time.Date(2026, 6, 30, 23, 58, 0, 0, time.UTC), 600)
		go func() {
			if err := station.ServeFolder(t.Context(), dir, []string{plugins.SurfaceMinute, plugins.SurfaceHourly}, clock); err != nil {
				t.Error(err)
			}
		}()
		time.Sleep(450 * time.Millisecond)
	})
	if files, _ := filepath.Glob(dir + "/*/*"); len(files) != 6 {
		t.Errorf("want five minutes and an hour, got %q", files)
	}
	if _, err := os.Stat(dir + "/202607/Z_SURF_I_57494_20260701000000_O_AWS_FTM.txt"); err != nil {
		t.Error(err)
	}
}

func BenchmarkFrame(b *testing.B) {
	var frame []byte
	for at := noon; b.Loop(); at = at.Add(time.Minute) {
		frame = station.AppendBenchFrame(frame[:0], at)
	}
}
