package sinks

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func TestMain(m *testing.M) {
	rig.MainWide(m)
}

// A station is a daemon that reads frames from a growing file.
type station struct {
	*rig.Daemon
	t        *testing.T
	accepted int64 // by this run of the daemon
}

func feedInput(name string) string {
	return fmt.Sprintf("[input.%[1]s]\ntype = \"files\"\ndir = %[1]q\nmode = \"append\"\nformat = \"cma\"\n", name)
}

func newStation(t *testing.T, config string) *station {
	s := &station{Daemon: rig.NewDaemon(t, feedInput("feed")+config), t: t}
	s.Mkdir("feed")
	return s
}

func startStation(t *testing.T, config string) *station { return newStation(t, config).start() }

func (s *station) start() *station {
	s.accepted = 0
	s.Start()
	return s
}

func (s *station) crash() {
	s.Kill()
	s.start()
}

func (s *station) write(input string, frames ...[]byte) {
	s.t.Helper()
	f, err := os.OpenFile(s.Path(input+"/frames.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	rig.Must(s.t, err)
	defer f.Close()
	_, err = f.Write(append(bytes.Join(frames, []byte("\r\n")), "\r\n"...))
	rig.Must(s.t, err)
}

// feed returns once the frames are accepted.
func (s *station) feed(frames ...[]byte) {
	s.t.Helper()
	s.write("feed", frames...)
	s.accepted += int64(len(frames))
	s.WaitStatus("the frames to be accepted", func(st rig.Status) bool {
		return st.Input("feed").Accepted >= s.accepted
	})
}

// expect feeds frames that must arrive, each in its stream's order.
func (s *station) expect(ledger *rig.Ledger, stream string, frames ...[]byte) {
	s.t.Helper()
	for _, frame := range frames {
		ledger.Expect(stream, frame)
	}
	s.feed(frames...)
}

func (s *station) drain() rig.Status {
	s.t.Helper()
	return s.WaitStatus("all to be delivered", rig.Status.Drained)
}

func (s *station) waitAlarm(text string) rig.Status {
	s.t.Helper()
	return s.WaitStatus("an alarm that says "+text, func(st rig.Status) bool { return st.Alarmed(text) })
}

// frames returns numbers from to from+n-1 of one stream.
func frames(id, kind string, from, n int) (all [][]byte) {
	step := time.Minute
	if strings.HasSuffix(kind, "hourly") {
		step = time.Hour
	}
	for i := range n {
		all = append(all, simulator.Station{ID: id}.Frame(kind, rig.FirstFrame.Add(time.Duration(from+i)*step)))
	}
	return all
}

func minutes(from, n int) [][]byte { return frames(rig.Station, plugins.SurfaceMinute, from, n) }

// A receiver is an HTTP server behind a link.
type receiver struct {
	*rig.Link

	mu       sync.Mutex
	arrivals []arrival
	ledger   *rig.Ledger
}

type arrival struct {
	http.Header
	body []byte
	at   time.Time
}

// newReceiver answers with respond's status, or with 200 if that is nil. The ledger may be nil too.
func newReceiver(t *testing.T, ledger *rig.Ledger, respond func(http.ResponseWriter, arrival) int) *receiver {
	r := &receiver{ledger: ledger}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		a, status := arrival{request.Header, body, time.Now()}, http.StatusOK
		if err != nil {
			status = http.StatusBadRequest
		} else if respond != nil {
			status = respond(w, a)
		}
		if status == http.StatusOK {
			r.store(a)
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	r.Link = rig.NewLink(t, server.Listener.Addr().String())
	return r
}

func (r *receiver) store(a arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.arrivals = append(r.arrivals, a)
	if r.ledger != nil {
		r.ledger.Arrived(a.Get("Idempotency-Key"), a.body)
	}
}

func (r *receiver) all() []arrival {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.arrivals)
}

func (r *receiver) bodies() (bodies [][]byte) {
	for _, a := range r.all() {
		bodies = append(bodies, a.body)
	}
	return bodies
}

// place returns how many arrived before the frame, or -1.
func (r *receiver) place(frame []byte) int {
	return slices.IndexFunc(r.all(), func(a arrival) bool { return bytes.Equal(a.body, frame) })
}

// down makes the receiver unreachable until Heal.
func (r *receiver) down() *receiver {
	r.Set(rig.Conditions{Refuse: true})
	r.Reset()
	return r
}

// httpSink returns the config of a sink that tries again quickly. Further settings can follow it.
func httpSink(name string, receivers ...*receiver) string {
	var urls []string
	for _, r := range receivers {
		urls = append(urls, fmt.Sprintf("%q", "http://"+r.Addr+"/obs"))
	}
	return fmt.Sprintf("[sink.%s]\ntype = \"http\"\nurls = [%s]\nretry = \"200ms\"\n", name, strings.Join(urls, ", "))
}
