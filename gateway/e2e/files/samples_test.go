//go:build samples

package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// answer is what a sample holds. Its times are distinct ones in order, and may leave out the month.
type answer struct {
	good, held         int
	station, kind, bbb string
	times              []string
	lengths            []string
}

func every(first string, step time.Duration, n int) (times []string) {
	start, _ := time.Parse(time.DateTime, first+":00")
	for i := range n {
		times = append(times, start.Add(time.Duration(i)*step).Format("2006-01-02 15:04"))
	}
	return times
}

func TestInspectGivesEachSamplesAnswer(t *testing.T) {
	t.Parallel()
	const minute, other = plugins.SurfaceMinute, plugins.Other
	at := func(times ...string) []string { return times }
	answers := map[string]answer{
		"cma/90003001_raw.txt":      {good: 4, station: "90003", kind: minute, times: at("2017-01-03 05:35", "2017-01-03 02:45", "2017-01-03 05:40")},
		"cma/90004001_wire.bin":     {good: 25, station: "90004", kind: minute, times: append(at("2017-01-03 03:34"), every("2017-01-03 05:25", time.Minute, 12)...)},
		"cma/90004001_raw.txt":      {held: 25},
		"cma/ynai_spec_example.txt": {held: 1},
		"cma/52983_YHUMI00_ST.txt":  {good: 1, station: "52983", kind: plugins.Status, times: at("2026-06-09 01:41")},
		"cma/SH001_YISMO00_OB.txt":  {good: 1, station: "SH001", kind: minute, times: at("2025-11-25 06:42")},
		"cma/F6144_DMGD.txt":        {good: 1, station: "F6144", kind: minute, times: at("2022-10-09 02:26")},
		"cma/K8953_DMGD.txt":        {good: 1, station: "K8953", kind: minute, times: at("2022-06-07 07:06")},
		"cma/58047_DMGD.txt":        {good: 1, station: "58047", kind: minute, times: at("2022-02-18 01:46")},
		"cma/WXNo1_DMRD.txt":        {good: 1, station: "WXNo1", kind: plugins.RadiationMinute, times: at("2023-05-10 08:28")},
		"gts/WX.00":                 {good: 2, kind: other, times: at("-31 00:00", "-31 00:00")},
		"gts/rtd_bbb.txt":           {good: 1, kind: other, bbb: "RTD", times: at("-09 09:15")},
		"bufr/ISMD01_OKPR.bufr": {
			good: 4, kind: other, lengths: at("692", "714", "700", "710"),
			times: at("2007-11-21 12:00", "2007-11-21 06:00", "2007-11-21 18:00", "2007-11-21 00:00"),
		},
		"bufr/IUSK73_AMMC_182300.bufr": {good: 1, kind: other, times: at("2016-02-18 23:00"), lengths: at("2876")},
		"toa5/TestLogger_Hourly_1.dat": {good: 3, kind: other, times: every("2021-06-18 19:00", time.Hour, 3)},
		"lines/wxt_crc_field_2020.txt": {good: 6, kind: other},

		"gts/A_SMRO01YRBK171200CCA_C_EDZW_20230117174401_51649529.txt":  {good: 1, kind: other, bbb: "CCA", times: at("2023-01-17 12:00")},
		"bufr/A_ISMD01LIIB210600CCA_C_EDZW_20220321061203_12271638.bin": {good: 1, kind: other, bbb: "CCA", times: at("2022-03-21 06:00")},
		"toa5/WIGOS_0-454-2-AWSNAMITAMBO_2021-07-07.csv":                {good: 16, kind: other, times: every("2021-07-07 14:55", time.Hour, 16)},
	}
	dir := os.Getenv("STATIONGATE_SAMPLES")
	table, err := os.ReadFile(filepath.Join(dir, "answers.tsv"))
	rig.Must(t, err)
	listed := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	if len(listed) != len(answers) {
		t.Errorf("%d samples are listed, and %d have an answer here", len(listed), len(answers))
	}
	s := newStation(t, "")
	for _, line := range listed {
		name, _, _ := strings.Cut(line, "\t")
		args := []string{"inspect", "--format", filepath.Dir(name), filepath.Join(dir, name)}
		if filepath.Dir(name) == "toa5" {
			args = append(args, "--timezone", "+02:00")
		}
		t.Run(name, func(t *testing.T) { answers[name].check(t, s.Run(args...)) })
	}
}

func (a answer) check(t *testing.T, result rig.Result) {
	envelopes := parseLines(t, []byte(result.Stdout))
	if len(envelopes) != a.good || strings.Count(result.Stderr, "would be held: bad checksum") != a.held ||
		strings.Count(result.Stderr, "\n") != a.held || result.Code != min(a.held, 1) {
		t.Fatalf("%d bulletins, exit status %d, stderr:\n%s", len(envelopes), result.Code, result.Stderr)
	}
	var ids, times, lengths []string
	for _, e := range envelopes {
		station := strings.TrimSuffix(e.Get(plugins.IIIII), rig.Station) // the configured one stands in for none
		if station != a.station || e.Kind != a.kind || e.Get(plugins.BBB) != a.bbb {
			t.Fatalf("station %q, kind %q, BBB %q", station, e.Kind, e.Get(plugins.BBB))
		}
		arrival := slices.Contains(e.Headers, plugins.Header{Name: "aux.time", Value: "arrival"})
		if id := e.Get(plugins.DataID); !slices.Contains(ids, id) && !arrival {
			ids, times = append(ids, id), append(times, strings.TrimSuffix(e.Get(plugins.OBSTime), ":00"))
		}
		lengths = append(lengths, e.Get(plugins.Length))
	}
	if !slices.EqualFunc(times, a.times, strings.HasSuffix) || a.lengths != nil && !slices.Equal(lengths, a.lengths) {
		t.Fatalf("times %q, lengths %q", times, lengths)
	}
}
