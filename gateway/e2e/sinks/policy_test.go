package sinks

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestEachSinkGetsAllThatItMatchesAndTheRestIsHeld(t *testing.T) {
	t.Parallel()
	var (
		minute    = minutes(0, 1)[0]
		hourly    = frames(rig.Station, plugins.SurfaceHourly, 1, 1)[0]
		status    = frames(rig.Station, plugins.Status, 0, 1)[0]
		neighbour = frames("58342", plugins.SurfaceMinute, 0, 1)[0]
		radiation = frames(rig.Station, plugins.RadiationMinute, 0, 1)[0] // through the second input
	)
	tests := []struct {
		filter string
		want   [][]byte
	}{
		{`match = ["surface-*"]`, [][]byte{minute, hourly, neighbour}},
		{`match = ["type:A.0001.0044.*"]`, [][]byte{hourly}},
		{`match = ["station:58*", "kind:*-hourly"]`, [][]byte{neighbour, hourly}},
		{`match = ["input:second"]`, [][]byte{radiation}},
		{`exclude = ["status", "station:58342"]`, [][]byte{minute, hourly, radiation}},
		{"match = [\"*-minute\"]\nexclude = [\"input:sec*\"]", [][]byte{minute, neighbour}},
	}
	config := feedInput("second")
	var receivers []*receiver
	for i, test := range tests {
		receivers = append(receivers, newReceiver(t, nil, nil))
		config += httpSink(fmt.Sprint("s", i), receivers[i]) + test.filter + "\n"
	}
	s := newStation(t, config)
	s.Mkdir("second")
	s.start().write("second", radiation)
	s.write("feed", minute, hourly, neighbour, status)
	s.WaitStatus("four to be delivered and one held", func(st rig.Status) bool { return st.Spool.Stored == 5 && st.Spool.Held == 1 && st.Drained() })
	for i, test := range tests {
		got := receivers[i].bodies()
		slices.SortFunc(got, bytes.Compare)
		if !slices.EqualFunc(got, slices.SortedFunc(slices.Values(test.want), bytes.Compare), bytes.Equal) {
			t.Errorf("%s got %.50q", test.filter, got)
		}
	}
	if held := s.MustRun("list", "--held"); !strings.Contains(held, "status") || !strings.Contains(held, "sink") {
		t.Errorf("what is held:\n%s", held)
	}
}

func TestHigherPriorityGoesFirstAndNoneStarves(t *testing.T) {
	t.Parallel()
	r := newReceiver(t, nil, nil).down()
	s := startStation(t, httpSink("web", r)+"window = 1\n")
	status, hourly := frames(rig.Station, plugins.Status, 0, 300), frames(rig.Station, plugins.SurfaceHourly, 0, 1500)
	s.feed(slices.Concat(status, hourly)...)
	r.Heal()
	s.drain()
	if overtaken := r.place(hourly[299]) - 299; overtaken > 30 {
		t.Errorf("%d status bulletins went among the first 300 hourly ones", overtaken)
	}
	if r.place(status[0]) > r.place(hourly[len(hourly)-1]) {
		t.Error("no status bulletin went until all the hourly ones had")
	}
}

// The backlog takes a minute at this rate.
func TestLiveDataPassesTheBacklogOnlyWithFreshFirst(t *testing.T) {
	t.Parallel()
	fresh, oldest := newReceiver(t, nil, nil).down(), newReceiver(t, nil, nil).down()
	s := startStation(t, httpSink("fresh", fresh)+"order = \"fresh-first\"\n"+httpSink("oldest", oldest))
	backlog, live := minutes(0, 2000), minutes(2000, 1)[0]
	s.feed(backlog...)
	for _, r := range []*receiver{fresh, oldest} {
		r.Set(rig.Conditions{Rate: 40_000})
		rig.Eventually(t, "the backlog to move", func() bool { return len(r.all()) > 20 })
	}
	s.feed(live)
	rig.Eventually(t, "the live bulletin", func() bool { return fresh.place(live) >= 0 })
	fresh.Heal()
	oldest.Heal()
	s.drain()
	if place := fresh.place(live); place > len(backlog)/2 {
		t.Errorf("with fresh-first it came after %d", place)
	}
	if !slices.EqualFunc(oldest.bodies(), append(backlog, live), bytes.Equal) {
		t.Error("without fresh-first the order changed")
	}
	if n := len(fresh.all()); n != len(backlog)+1 {
		t.Errorf("with fresh-first %d arrived", n)
	}
}

func TestWhatExpiresIsHeld(t *testing.T) {
	t.Parallel()
	r := newReceiver(t, nil, nil).down()
	s := startStation(t, httpSink("web", r)+"[kind.status]\nlifetime = \"1s\"\n[kind.surface-minute]\nlifetime = \"1h\"\n")
	s.feed(frames(rig.Station, plugins.Status, 0, 1)[0], minutes(0, 1)[0])
	time.Sleep(1100 * time.Millisecond) // its whole life
	r.Heal()
	if st, got := s.drain(), r.all(); st.Spool.Held != 1 || len(got) != 1 || got[0].Get("lifeCycle") != "3600" {
		t.Errorf("%d held, and %d arrived", st.Spool.Held, len(got))
	}
	if held := s.MustRun("list", "--held"); !strings.Contains(held, "expired") {
		t.Errorf("what is held:\n%s", held)
	}
}

func TestDelayKeepsABulletinBackFromThatSinkAlone(t *testing.T) {
	t.Parallel()
	late, prompt := newReceiver(t, nil, nil), newReceiver(t, nil, nil)
	s := startStation(t, httpSink("late", late)+"delay = \"2s\"\n"+httpSink("prompt", prompt)+httpSink("never", prompt)+"delay = \"1h\"\n")
	start := time.Now()
	s.feed(minutes(0, 1)...)
	rig.Eventually(t, "both to have it", func() bool { return len(late.all()) > 0 && len(prompt.all()) > 0 })
	if waited := late.all()[0].at.Sub(start); waited < 2*time.Second || len(prompt.all()) != 1 {
		t.Errorf("it came after %v; the other receiver has %d", waited, len(prompt.all()))
	}
}

func TestRateIsNotExceeded(t *testing.T) {
	t.Parallel()
	const rate = 20_000
	r := newReceiver(t, nil, nil)
	s := startStation(t, httpSink("web", r)+fmt.Sprintf("rate = %d\n", rate))
	var batch [][]byte
	for size := 0; size < 3*rate; size += len(batch[len(batch)-1]) {
		batch = append(batch, minutes(len(batch), 1)...)
	}
	start := time.Now()
	s.feed(batch...)
	s.drain()
	// A second's worth may go at once.
	if took := time.Since(start); took < 2*time.Second || len(r.all()) != len(batch) {
		t.Errorf("%d of three seconds' worth went in %v", len(r.all()), took)
	}
}

func TestWindowBoundsWhatIsInFlight(t *testing.T) {
	t.Parallel()
	var now, most atomic.Int64
	r := newReceiver(t, nil, func(http.ResponseWriter, arrival) int {
		for n := now.Add(1); n > most.Load(); {
			most.CompareAndSwap(most.Load(), n)
		}
		time.Sleep(10 * time.Millisecond)
		now.Add(-1)
		return http.StatusOK
	})
	s := startStation(t, httpSink("web", r)+"window = 3\n")
	s.feed(interleaved(10, 0, 10)...)
	if s.drain(); most.Load() < 2 || most.Load() > 3 {
		t.Errorf("%d were in flight at once", most.Load())
	}
}

// tries notes when each request comes.
type tries struct {
	sync.Mutex
	times []time.Time
}

func (tr *tries) note(a arrival) int {
	tr.Lock()
	defer tr.Unlock()
	tr.times = append(tr.times, a.at)
	return len(tr.times)
}

// With the default of 10 s, this many tries would take minutes.
func TestRetryBoundsThePauseBetweenTries(t *testing.T) {
	t.Parallel()
	var tr tries
	var alarmSeen atomic.Bool
	r := newReceiver(t, nil, func(_ http.ResponseWriter, a arrival) int {
		if tr.note(a) < 25 || !alarmSeen.Load() {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	s := startStation(t, httpSink("web", r))
	s.feed(minutes(0, 1)...)
	s.waitAlarm("500")
	alarmSeen.Store(true)
	s.drain()
	if took := r.all()[0].at.Sub(tr.times[0]); took < time.Second {
		t.Errorf("25 tries in %v is no pause at all", took)
	}
}

func TestRetryAfterOutranksRetry(t *testing.T) {
	t.Parallel()
	var tr tries
	r := newReceiver(t, nil, func(w http.ResponseWriter, a arrival) int {
		if tr.note(a) > 1 {
			return http.StatusOK
		}
		w.Header().Set("Retry-After", "2")
		return http.StatusTooManyRequests
	})
	s := startStation(t, httpSink("web", r))
	s.feed(minutes(0, 5)...)
	s.drain()
	if waited := r.all()[0].at.Sub(tr.times[0]); waited < 2*time.Second || !slices.EqualFunc(r.bodies(), minutes(0, 5), bytes.Equal) {
		t.Errorf("%d came, after %v", len(r.all()), waited)
	}
}

func TestHeadersAndCompressionChangeOnlyForTheSinkThatAsks(t *testing.T) {
	t.Parallel()
	changed, plain := newReceiver(t, nil, nil), newReceiver(t, nil, nil)
	s := startStation(t, httpSink("plain", plain)+httpSink("changed", changed)+`
compress = true
rename_headers = { IIIII = "X-Station", UUID = "X-Id" }
add_headers = { X-Site = "Wuhan" }
`)
	frame := frames(rig.Station, plugins.Status, 0, 1)[0]
	s.feed(frame)
	s.drain()
	a, b := changed.all()[0], plain.all()[0]
	zipped, err := gzip.NewReader(bytes.NewReader(a.body))
	rig.Must(t, err)
	if body, _ := io.ReadAll(zipped); !bytes.Equal(body, frame) || !bytes.Equal(b.body, frame) || len(a.body) >= len(frame) {
		t.Errorf("%d bytes came as %d and %d", len(frame), len(a.body), len(b.body))
	}
	sum, id := fmt.Sprintf("%x", md5.Sum(frame)), b.Get("UUID")
	for name, want := range map[string][2]string{
		"Content-Encoding": {"gzip", ""}, "X-Station": {rig.Station, ""}, "IIIII": {"", rig.Station},
		"X-Site": {"Wuhan", ""}, "checksum": {sum, sum}, "Idempotency-Key": {id, id}, "X-Id": {id, ""},
	} {
		if got := [2]string{a.Get(name), b.Get(name)}; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestSinksThatAreDownAtBootHoldUpNothing(t *testing.T) {
	t.Parallel()
	var ledgers [3]rig.Ledger
	healthy, refusing, silent := newReceiver(t, &ledgers[0], nil), newReceiver(t, &ledgers[1], nil).down(), newReceiver(t, &ledgers[2], nil)
	silent.Set(rig.Conditions{Swallow: rig.Both})
	s := startStation(t, httpSink("healthy", healthy)+httpSink("refusing", refusing)+httpSink("silent", silent)+"timeout = \"1s\"\n"+
		rig.KafkaSink("absent", rig.Loopback(rig.FreePort()), "obs"))
	for i := range ledgers {
		for _, frame := range minutes(0, 300) {
			ledgers[i].Expect("minutes", frame)
		}
	}
	s.feed(minutes(0, 300)...)
	ledgers[0].Settle(t)
	for _, name := range []string{"refusing", "silent", "absent"} {
		if st := s.waitAlarm(name); st.Sink(name).Backlog != 300 {
			t.Errorf("%s is owed %d", name, st.Sink(name).Backlog)
		}
	}
	refusing.Heal()
	silent.Heal()
	ledgers[1].Settle(t)
	ledgers[2].Settle(t)
}

func TestBulletinThatTheServerRefusesForGoodIsHeldAlone(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	batch := minutes(0, 1000)
	r := newReceiver(t, &ledger, func(_ http.ResponseWriter, a arrival) int {
		if bytes.Equal(a.body, batch[500]) {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	s := startStation(t, httpSink("web", r))
	for _, frame := range slices.Concat(batch[:500], batch[501:]) {
		ledger.Expect("minutes", frame)
	}
	s.feed(batch...)
	ledger.Settle(t)
	if st, held := s.drain(), s.MustRun("list", "--held"); st.Spool.Held != 1 || !strings.Contains(held, "413") {
		t.Errorf("%d are held:\n%s", st.Spool.Held, held)
	}
}

func TestWrongTokenHoldsNothingAndIsNeverShown(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	r := newReceiver(t, &ledger, func(_ http.ResponseWriter, a arrival) int {
		if a.Get("X-Key") != "right" {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	})
	config := strings.Replace(httpSink("web", r), "/obs", "/hunter2?key=hunter2", 1) + "headers = { X-Key = %q }\n"
	s := startStation(t, fmt.Sprintf(config, "hunter2"))
	s.expect(&ledger, "minutes", minutes(0, 20)...)
	st, check := s.waitAlarm("401"), s.Run("check", "--live")
	if shown := st.JSON + s.Log() + check.Stdout + check.Stderr; st.Spool.Held > 0 || strings.Contains(shown, "hunter2") {
		t.Errorf("%d are held, and it shows:\n%s", st.Spool.Held, shown)
	}
	s.WriteConfig(feedInput("feed") + fmt.Sprintf(config, "right"))
	s.MustRun("reload")
	ledger.Settle(t)
}
