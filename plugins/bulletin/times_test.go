package bulletin_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

func timedLines(pattern, layout string) bulletin.Settings {
	return bulletin.Settings{Format: "lines", Pattern: pattern, TimeLayout: layout, Timezone: "UTC"}
}

func TestALayoutThatCouldMisreadIsRefused(t *testing.T) {
	for layout, want := range map[string]string{
		"yyyy-mm-dd HH:MM:ss": `write "yyyy-MM-dd HH:mm:ss"`, "YYYY-MM-DD hh:mm": `write "yyyy-MM-dd HH:mm"`, "ddmmyyHHMM": `write "ddMMyyHHmm"`,
		"yyyy-MM-dd HH:mm:mm": "twice", "yy yy-MM-dd": "twice", "yyyyyyMMdd": "none of", "yyyyMMddHHHH": "none of", "yyyy-MM-dd mm:ss": "right after",
		"yyyy-MM-dd HH:ss": "right after", "yyyyMd": "separator", "HmmddMMyy": "separator", "yyyy-MM-dd DDD": "either", "HH:mm": "needs a year",
	} {
		if err := timedLines(`(?P<time>.+)`, layout).Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", layout, err, want)
		}
	}
	if timedLines(`(.+)`, "yyyyMMdd").Validate() == nil {
		t.Error("a layout that nothing uses passes")
	}
}

func TestATimeIsReadRightOrHeld(t *testing.T) {
	const all, start = `^(?P<time>.+)`, `^(?P<time>\S{10}.\d\d:[\d:]+)`
	for _, c := range []struct{ pattern, layout, line, want string }{
		{all, "yyyy,DDD,Hmm", "2026,1,5", "other 2026-01-01T00:05"},
		{all, "yyyy,D,Hmm", "2026,365,2400", "other 2027-01-01T00:00"},
		{all, "yyyyDDDHHmm", "20260320600", "other 2026-02-01T06:00"},
		{all, "yyyy,D,Hmm", "2026,366,600", "held: impossible date"},
		{all, "yyyy,D,Hmm", "2026,36,675", "held: impossible date"},
		{all, "d.M.yy H:mm", "1.2.99 6:05", "other 1999-02-01T06:05"},
		{all, "d.M.yy H:mm", "1.2.26 6:0", "held: impossible date"},
		{`(?P<time>.+);(?P<time>.+)`, "dd.MM.yy HH:mm", "01.02.26;06:15", "other 2026-02-01T06:15"},
		{`(?P<time>.+);(?P<time>.+)`, "dd.MM.yy", "01.02.26;06:15", "held: impossible date"},
		{start, "yyyy-MM-dd HH:mm", "2026-02-01 06:15 PM,1", "held: the time is followed by PM"},
		{start, "yyyy-MM-dd HH:mm", "2026-02-01 12:15 am", "held: the time is followed by AM"},
		{start, "yyyy-MM-dd HH:mm", "2026-02-01 06:15 PM2.5=3", "other 2026-02-01T06:15"},
		{start, "yyyy-MM-dd HH:mm", "2026-02-01 06:15-07:15", "other 2026-02-01T06:15"},
		{start, "yyyy-MM-ddTHH:mm:ss", "2026-02-01T06:15:00.5+08:00,1", "held: the time states its zone as +08:00"},
		{start, "yyyy-MM-ddTHH:mm:ss", "2026-02-01T06:15:00+00:00,1", "other 2026-02-01T06:15"},
		{all, "yyyy-MM-ddTHH:mm:ss+08:00", "2026-02-01T06:15:00+08:00", "held: the time states its zone as +08:00"},
	} {
		t.Run(c.line, func(t *testing.T) { expect(t, frames(t, timedLines(c.pattern, c.layout), file, c.line+"\n"), c.want) })
	}
	beijing := timedLines(all, "yyyy-MM-ddTHH:mmZ")
	beijing.Timezone = "+08:00"
	expect(t, frames(t, beijing, file, "2026-02-01T06:15Z\n"), "held: the time states its zone as Z")
}

func TestHeadingsAreDatedByTheMtimeAndByThoseThatFollow(t *testing.T) {
	every := func(from time.Time, step time.Duration, n int) (times []time.Time) {
		for i := range n {
			times = append(times, from.Add(time.Duration(i)*step))
		}
		return times
	}
	const day = 24 * time.Hour
	december := time.Date(2025, 12, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		times []time.Time
		lag   time.Duration // of the mtime, after the last heading
	}{
		"a month":              {every(december, time.Hour, 31*24), 55 * time.Minute},
		"a month, copied late": {every(december, day, 31), 20 * day},
		"a year":               {every(december.AddDate(-1, 0, 0), 6*time.Hour, 4*365), 0},
		"three days of one":    {every(december, 15*day, 3), 12 * time.Hour},
		"a slow clock":         {every(december.Add(-day), time.Hour, 26), -8 * time.Hour},
		"a stale heading":      {[]time.Time{december, december.Add(-20 * day), december, december.Add(-8 * day), december}, 0},
		"an old file":          {every(december.AddDate(-30, 0, 0), day, 31), 0},
	} {
		t.Run(name, func(t *testing.T) {
			var text string
			var want []string
			for _, at := range c.times {
				text += "SMCI01 BABJ " + at.Format("021504") + "\n1=\n"
				want = append(want, "other "+at.Format("2006-01-02T15:04"))
			}
			src := bulletin.Source{Time: c.times[len(c.times)-1].Add(c.lag), Content: io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))}
			expect(t, frames(t, gts, src, text), want...)

			half := len(c.times) / 2
			offset := half * len(text) / len(c.times)
			resumed, err := gts.NewCutter(src)
			if err != nil || resumed.Resume(int64(offset), nil) != nil {
				t.Fatal("cannot resume", err)
			}
			var got []plugins.Bulletin
			emit := func(p bulletin.Piece) {
				if p.Class == bulletin.Frame {
					got = append(got, p.Bulletin)
				}
			}
			resumed.Feed([]byte(text[offset:]), emit)
			resumed.Finish(emit)
			expect(t, got, want[half:]...)
		})
	}
}

func TestAHeadingWithoutAPlausibleReferenceHasNoTime(t *testing.T) {
	for _, year := range []int{1970, 1980, 2000, 2099} {
		mtime := time.Date(year, 1, 3, 0, 0, 0, 0, time.UTC)
		got := frames(t, gts, bulletin.Source{Time: mtime}, "SMCI01 BABJ 020600 RRA\n1=\n")
		expect(t, append(got, bulletin.Settings{}.Whole("a", got[0].Body, mtime)), "other RRA", "other RRA")
	}
	// In a bubble the PC's clock says 2000, which is not set.
	synctest.Test(t, func(t *testing.T) { expect(t, frames(t, gts, bulletin.Source{}, "SMCI01 BABJ 010000\n1=\n"), "other") })
	// Without the file's content, the day after the mtime may be the first of a month's file.
	expect(t, frames(t, gts, file, "SMCI01 BABJ 160000\n1=\nSMCI01 BABJ 170000\n1=\n"), "other", "other 2026-02-17T00:00")
}

func TestANameInTheRepeatedHourGoesByTheMtime(t *testing.T) {
	s := bulletin.Settings{Names: []bulletin.NameRule{{Pattern: `(?P<time>\d+)`, TimeLayout: "yyyyMMddHH", Timezone: "Europe/Berlin"}}}
	var got []plugins.Bulletin
	for _, hour := range []int{0, 1, 9} {
		got = append(got, s.Whole("2025102602.txt", []byte("1"), time.Date(2025, 10, 26, hour, 2, 0, 0, time.UTC)))
	}
	expect(t, got, "other 2025-10-26T00:00", "other 2025-10-26T01:00", "other")
}

func TestAFileThatStartsInTheRepeatedHourGoesByWhatFollows(t *testing.T) {
	s := bulletin.Settings{Format: "toa5", Timezone: "Europe/Berlin"}
	// Each file has a row every ten minutes. The clocks go back at minute 60.
	for _, c := range []struct{ from, to, written int }{{0, 50, 60}, {60, 110, 120}, {20, 200, 900}, {80, 200, 900}} {
		at := func(minute int) time.Time { return time.Date(2025, 10, 26, 0, minute, 0, 0, time.UTC) }
		text, want := tableHeader, []string{}
		for minute := c.from; minute <= c.to; minute += 10 {
			text += row(at(minute).In(s.Location()).Format(time.DateTime), minute)
			want = append(want, "other "+at(minute).Format("2006-01-02T15:04")+" Minute")
		}
		expect(t, frames(t, s, bulletin.Source{Time: at(c.written), Content: io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))}, text), want...)
	}
}
