package report

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/figures"
	"stationgate/gateway/gaps"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

func report(t *testing.T, d *rig.Daemon, args ...string) (r figures.Report) {
	t.Helper()
	rig.Must(t, json.Unmarshal([]byte(d.MustRun(append([]string{"report", "--json"}, args...)...)), &r))
	return r
}

type arrival struct {
	state string
	delay time.Duration
}

// consumer is an HTTP server that notes the minutes that it gets, by their Unix time.
type consumer struct {
	*httptest.Server
	mu      sync.Mutex
	minutes map[int64]arrival
}

func newConsumer(t *testing.T) *consumer {
	c := &consumer{minutes: map[int64]arrival{}}
	c.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		at, err := time.Parse(plugins.TimeLayout, r.Header.Get(plugins.OBSTime.String()))
		if err != nil {
			t.Errorf("%v in %v", err, r.Header)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.minutes[at.Unix()] = arrival{r.Header.Get(plugins.TaskState.String()), time.Since(at)}
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *consumer) await(t *testing.T, n int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " minutes at the consumer"), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.minutes) >= n
	})
}

// count works out the figures of the minutes from first up to end, as they were when asked for.
func (c *consumer) count(first, end, asked time.Time, deadline time.Duration) (s figures.Series) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := figures.Delivery{Sink: "centre"}
	s.Gaps = []figures.Gap{}
	for at, inGap := first, false; at.Before(end); at = at.Add(time.Minute) {
		got, ok := c.minutes[at.Unix()]
		switch s.Expected++; {
		case got.state == "live":
			s.Live++
		case got.state == "backfill":
			s.Backfilled++
		case !inGap:
			s.Gaps = append(s.Gaps, figures.Gap{From: at})
		}
		if inGap = !ok; inGap {
			gap := &s.Gaps[len(s.Gaps)-1]
			gap.To, gap.Slots, s.Missing = at, gap.Slots+1, s.Missing+1
		} else if d.Delivered++; got.delay <= deadline {
			d.InTime++
		}
		if ok || asked.Sub(at) >= deadline {
			d.Due++
		}
	}
	d.Share = new(float64(d.InTime) / float64(d.Due))
	s.Delivery = []figures.Delivery{d}
	return s
}

func TestReportAgreesWithAConsumerAcrossAMonthsEndInBeijing(t *testing.T) {
	t.Parallel()
	now := time.Now().In(simulator.Beijing).Truncate(time.Minute)
	year, month, _ := now.Add(-4 * time.Hour).Date()
	midnight := time.Date(year, month, 1, 0, 0, 0, 0, simulator.Beijing)
	// The deadline parts the minutes at the start of a hole, so that it does not matter when each arrives.
	hole := midnight.Add(max(time.Hour, now.Sub(midnight)-30*24*time.Hour))
	first, last, deadline := midnight.Add(-90*time.Minute), hole.Add(time.Hour), now.Sub(hole)
	lost := func(at time.Time) bool {
		return at.Sub(midnight).Abs() <= 3*time.Minute || at.Equal(midnight.Add(-time.Hour)) || !at.Before(hole) && at.Sub(hole) < 20*time.Minute
	}

	c := newConsumer(t)
	d := rig.NewDaemon(t, fmt.Sprintf(`
[input.aws]
type = "serial"
device = "tty"
baud = 921600
dialect = "plain"
poll = "250ms"
reply_timeout = "500ms"
max_drift = "0"
[sink.centre]
type = "http"
urls = [%q]
match = ["surface-minute"]
[sink.spare]
type = "file"
dir = "spare"
fallback_for = "centre"
[sink.archive]
type = "file"
dir = "archive"
format = "jsonl"
`, c.URL))
	clock := simulator.NewClock(first, 0)
	line := simulator.NewLine(simulator.Options{
		Station: simulator.Station{ID: rig.Station}, Clock: clock, Dialect: simulator.Plain,
		Devices: []simulator.Address{simulator.Collector}, Faults: simulator.Faults{Missing: lost},
	})
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { _ = line.ServePty(ctx, d.Path("tty")) }) // if it fails, no minute arrives
	t.Cleanup(func() { cancel(); serving.Wait() })

	d.Start()
	c.await(t, 1)
	clock.Step(time.Minute)
	c.await(t, 2)
	d.Stop()
	clock.Set(last.Add(-time.Minute))
	d.Start()
	c.await(t, 3)
	clock.Step(time.Minute)
	c.await(t, int(last.Sub(first)/time.Minute)+1-7-1-20)
	d.WaitStatus("all to be delivered", rig.Status.Drained)

	chosen := []string{"--timezone", "Asia/Shanghai", "--deadline", deadline.String(), "--kind", "surface-minute", "--sink", "centre"}
	end := last.Add(time.Minute)
	check := func(when string) {
		t.Helper()
		for period, ends := range map[string][2]time.Time{
			first.Format("2006-01"): {first, midnight}, first.Format(time.DateOnly): {first, midnight}, midnight.Format("2006-01"): {midnight, end},
		} {
			// The hole's minutes fall due one by one, so ask again if one did meanwhile.
			var got []figures.Series
			var asked time.Time
			for !asked.Truncate(time.Minute).Equal(time.Now().Truncate(time.Minute)) {
				asked = time.Now()
				got = report(t, d, append(chosen, period)...).Series
			}
			want := c.count(ends[0], ends[1], asked, deadline)
			want.ID = gaps.ID{Input: "aws", Station: rig.Station, Device: "YACS,000", Kind: plugins.SurfaceMinute, Interval: 60}
			gotText, _ := json.Marshal(got)
			if wantText, _ := json.Marshal([]figures.Series{want}); string(gotText) != string(wantText) || want.Live*want.Backfilled*want.Missing == 0 {
				t.Errorf("%s, %s:\ngot  %s\nwant %s", when, period, gotText, wantText)
			}
		}
	}
	check("running")
	if got := c.count(midnight, end, now, deadline).Delivery[0]; got.InTime == 0 || got.InTime == got.Delivered {
		t.Errorf("the deadline parts nothing: %+v", got)
	}
	d.Kill()
	d.Start().WaitStatus("what the crash repeats to be delivered", rig.Status.Drained)
	d.Stop()
	check("stopped, after a crash")

	if got := report(t, d, "--timezone", "bjt", midnight.Format("2006-01")); !reflect.DeepEqual(got.Sinks, []string{"archive", "centre"}) ||
		got.Series[0].Kind != plugins.SurfaceHourly || got.Series[0].To("centre") != nil || got.Series[0].To("archive").Delivered == 0 {
		t.Errorf("got %+v", got)
	}
	table := d.MustRun(append([]string{"report", first.Format(time.DateOnly)}, chosen...)...)
	t.Log("\n" + table)
	for _, want := range []string{"(UTC+08:00)", "YACS,000 aws 1m 90 2 84 4 0.00% of 90", "23:57 " + first.Format(time.DateOnly) + " 23:59 3"} {
		if !strings.Contains(strings.Join(strings.Fields(table), " "), want) {
			t.Errorf("the table lacks %q", want)
		}
	}
	for args, want := range map[string]string{
		"--sink spare": "is a fallback", "--sink center": `did you mean "centre"`, "--deadline 90s": "whole minutes",
		"--timezone Mars": "timezone", "08:00": "not a day or a month", "2027-02-30": "not a day or a month", "--kind [": "wildcard",
	} {
		if r := d.Run(append([]string{"report"}, strings.Fields(args)...)...); r.Code != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("report %s: %+v", args, r)
		}
	}
}

func TestADeadSensorIsMissingUntilItIsRetired(t *testing.T) {
	t.Parallel()
	const dead, other = `=HYPERLINK("x");@a`, "wind"
	d := rig.NewDaemon(t, `
[input.log]
type = "files"
dir = "in"
format = "lines"
interval = "1s"
timezone = "UTC"
pattern = '^(?P<time>\d{14}) (?P<device>\S+)'
time_layout = "yyyyMMddHHmmss"
[sink.archive]
type = "file"
dir = "archive"
`)
	write := func(at time.Time, device string) {
		stamp := at.UTC().Format("20060102150405")
		d.WriteFile(fmt.Sprintf("in/%s-%d.txt", stamp, len(device)), []byte(stamp+" "+device+"\n"))
	}
	series := func(s rig.Status) []gaps.Series {
		var status struct{ Series []gaps.Series }
		rig.Must(t, json.Unmarshal([]byte(s.JSON), &status))
		return status.Series
	}
	began := time.Now().UTC()
	write(began, dead)
	write(began, other)
	d.Start().WaitStatus("both to be overdue", func(s rig.Status) bool {
		all := series(s)
		return len(all) == 2 && all[0].Overdue > 0 && all[1].Overdue > 0
	})
	if listed := d.MustRun("retire"); strings.Count(listed, " overdue") != 2 || strings.Contains(listed, "nothing") {
		t.Errorf("got %s", listed)
	}
	for _, args := range [][]string{{"--yes"}, {"--yes", "--device", ""}, {"--yes", "--device", "rain"}, {"--device", "wind"}} {
		if r := d.Run(append([]string{"retire"}, args...)...); r.Code != 1 {
			t.Errorf("retire %v: %+v", args, r)
		}
	}
	d.MustRun("retire", "--input", "log", "--device", "=hyper*", "--yes")
	d.Kill()
	if all := series(d.Start().Status()); !all[0].Retired || all[0].Missing > 0 || all[1].Retired || all[1].Overdue == 0 {
		t.Errorf("got %+v", all)
	}

	rows, err := csv.NewReader(strings.NewReader(d.MustRun("report", "--csv", began.Format(time.DateOnly)))).ReadAll()
	rig.Must(t, err)
	if got := strings.Join(rows[1][4:12], " "); len(rows) != 3 || got != `'=HYPERLINK("x");'@a log 1 1 1 0 0 300` {
		t.Errorf("got %q", rows)
	}

	write(time.Now(), dead)
	back := d.WaitStatus("it to come back", func(s rig.Status) bool { return !series(s)[0].Retired })
	if got := series(back)[0]; got.Live != 2 || got.Missing > got.Overdue {
		t.Errorf("got %+v", got)
	}
}
