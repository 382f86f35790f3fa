package verdict

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

var hold = flag.Duration("hold", 1500*time.Millisecond, "how long a fault is watched after each reload and restart")

func TestMain(m *testing.M) { rig.MainWide(m) }

const (
	// The settings that say how soon a fault must show.
	silence, timeout = 2 * time.Second, time.Second
	// slack is what a busy machine may add to a stated time.
	slack = 20 * time.Second
)

// A fault is one way to stop the flow through the input "in" or the sink "out".
type fault struct {
	name string
	// prepare sets the station up, and returns a function that starts or ends the fault.
	prepare func(*station) func(broken bool)
	within  time.Duration // the time that the manual states
	cause   string        // a pattern for an alarm's "source id: problem"
	state   string        // a pattern for the state of that input or sink

	warns     bool // data still flows, so the verdict is only a warning
	onOpening bool // it shows when the sink is next opened, which the test brings about by a reload
	holds     bool // it leaves held bulletins, which an operator has to drop
}

// verdict returns the verdict and the exit status under the fault, which may be nil.
func (f *fault) verdict() (string, int) {
	switch {
	case f == nil:
		return "ok", 0
	case f.warns:
		return "warning", 1
	}
	return "critical", 2
}

// A station is a daemon with one input, to which a new frame is offered several times a second.
type station struct {
	*rig.Daemon
	t           *testing.T
	page        string
	input, sink string // their configs
	give        func(frame []byte)
	reloads     int
}

func newStation(t *testing.T) *station {
	s := &station{Daemon: rig.NewDaemon(t, ""), t: t, page: rig.Loopback(rig.FreePort())}
	s.readFolder()
	s.sink = "[sink.out]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\nmin_free = \"1MiB\"\n"
	return s
}

// configure writes a config that differs from the last, so that a reload restarts the input and the sinks.
func (s *station) configure() {
	s.reloads++
	s.WriteConfig(fmt.Sprintf("[station]\nid = %q\nprovince = %q\nalso = [\"A%04d\"]\n[admin]\nlisten = %q\n%s\n%s",
		rig.Station, rig.Province, s.reloads, s.page, s.input, s.sink))
}

func (s *station) reload() {
	s.configure()
	s.MustRun("reload")
}

// repeat calls f again and again, until the test ends or stop is called.
func (s *station) repeat(pause time.Duration, f func()) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for ; !stopped.Load(); time.Sleep(pause) {
			f()
		}
	})
	stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

// get returns the status 0 if the page does not answer.
func (s *station) get(path string) (status int, body string) {
	response, err := (&http.Client{Timeout: slack}).Get("http://" + s.page + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// report is what `status --json` and the page's /api/status give.
type report struct {
	Verdict       string
	Healthy       bool
	Alarms        []rig.Alarm
	Inputs, Sinks []struct{ Name, State string }
	Waiting       int
	LastDelivered time.Time `json:"last_delivered"`
}

func parse(text string) (r report) {
	_ = json.Unmarshal([]byte(text), &r) // what is not a report has no verdict
	return r
}

// shows reports whether the report has the verdict and, unless f is nil, the fault's alarm and state.
func (r report) shows(verdict string, f *fault) bool {
	if f == nil {
		return r.Verdict == verdict && r.Healthy && len(r.Alarms) == 0
	}
	return r.Verdict == verdict && !r.Healthy && slices.ContainsFunc(r.Alarms, func(a rig.Alarm) bool {
		return matches(f.cause, a.Source+" "+a.ID+": "+a.Problem) && a.Advice != "" &&
			slices.ContainsFunc(slices.Concat(r.Inputs, r.Sinks), func(p struct{ Name, State string }) bool {
				return strings.HasSuffix(a.Source, " "+p.Name) && matches("^("+f.state+")$", p.State)
			})
	})
}

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

var alarmMetric = regexp.MustCompile(`stationgate_alarm\{id="(.*)",source="(.*)"\} 1`)

// disagreement returns the first of the four views that does not show the fault, or is not OK if f is nil.
func (s *station) disagreement(f *fault) string {
	verdict, code := f.verdict()
	if _, body := s.get("/api/status"); !parse(body).shows(verdict, f) {
		return "/api/status: " + body
	}
	if status, body := s.get("/healthz?strict"); (status == http.StatusOK) != (f == nil) || body != verdict+"\n" {
		return fmt.Sprint("/healthz?strict: ", status, " ", body)
	}
	_, metrics := s.get("/metrics")
	named := f == nil || slices.ContainsFunc(alarmMetric.FindAllStringSubmatch(metrics, -1), func(m []string) bool {
		sourceAndID, _, _ := strings.Cut(f.cause, ": ")
		return matches(sourceAndID, m[2]+" "+m[1])
	})
	if !named || !strings.Contains(metrics, fmt.Sprintf("\nstationgate_verdict %d\n", code)) {
		return "/metrics: " + metrics
	}
	if r := s.Run("status", "--json"); r.Code != code || !parse(r.Stdout).shows(verdict, f) {
		return fmt.Sprintf("status: %+v", r)
	}
	return ""
}

// await waits until all four views show the fault, or are OK if f is nil.
func (s *station) await(when string, f *fault, limit time.Duration) {
	s.t.Helper()
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		late := time.Since(start) > limit
		if view := s.disagreement(f); view == "" {
			s.t.Logf("%s: shown after %v", when, time.Since(start).Round(100*time.Millisecond))
			return
		} else if late {
			s.t.Fatalf("%v %s, %s", limit, when, view)
		}
	}
}

// insist fails the test if the page gives any verdict but the fault's before stop is called. While the
// page is away it is asked with hardly a pause, so that its very first answer is seen.
func (s *station) insist(f *fault, when *atomic.Value) (stop func()) {
	verdict, code := f.verdict()
	views := []struct{ path, want string }{
		{"/api/status", fmt.Sprintf(`"verdict":%q`, verdict)}, {"/healthz?strict", verdict + "\n"}, {"/metrics", fmt.Sprintf("\nstationgate_verdict %d\n", code)},
	}
	asked := 0
	return s.repeat(2*time.Millisecond, func() {
		view := views[asked%len(views)]
		status, body := s.get(view.path)
		if status == 0 {
			asked = 0
			return
		}
		// A daemon that is stopping or starting may say that it is stuck, which is not OK either.
		if !strings.Contains(body, view.want) && !strings.HasPrefix(body, "stuck: ") && !s.t.Failed() {
			s.t.Errorf("%s, %s is not %s: %s", when.Load(), view.path, verdict, body)
		}
		asked++
		time.Sleep(min(time.Duration(asked)*time.Millisecond, 50*time.Millisecond))
	})
}

// start starts the daemon and the frames, and waits until one has been delivered and all is well.
func (s *station) start() {
	s.configure()
	s.Start()
	n := 0
	s.repeat(250*time.Millisecond, func() {
		s.give(rig.Frame(rig.Station, n))
		n++
	})
	s.WaitStatus("a delivery", func(st rig.Status) bool { return st.Sink("out").Delivered > 0 })
	s.await("after the start", nil, slack)
}

// try runs each fault on a station of its own.
func try(t *testing.T, faults []fault) {
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t)
			set := f.prepare(s)
			s.start()
			if set(true); f.onOpening {
				s.reload()
			}
			s.await("after the fault", &f, f.within+slack)

			var when atomic.Value
			when.Store("while the fault lasts")
			relent := s.insist(&f, &when)
			time.Sleep(*hold)
			for _, step := range []struct {
				name string
				do   func()
			}{
				{"after a reload", s.reload},
				{"after kill -9", func() { s.Kill(); s.Start() }},
				{"after a restart", func() { s.Stop(); s.Start() }},
			} {
				when.Store(step.name)
				step.do()
				if r := s.Run("status"); r.Code == 0 {
					t.Errorf("%s, status is OK: %s", step.name, r.Stdout)
				}
				time.Sleep(*hold)
				s.await(step.name, &f, f.within+slack)
			}
			relent()

			if set(false); f.holds {
				s.WaitStatus("only the held ones to be left", func(st rig.Status) bool { return len(st.Alarms) == 1 && st.Alarmed("spool held") })
				s.MustRun("drop", "--held", "--yes")
			}
			s.await("after the mend", nil, rig.Patience)
		})
	}
}
