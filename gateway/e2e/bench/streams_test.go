//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

// Of each hundred streams, the first is refused and the 51st gets no answer. They have a day's backlog
// each, and the rest have twenty minutes'.
const (
	streamCount               = 5000
	stuckEvery                = 50
	stuckBacklog, restBacklog = 1440, 20

	stuckStreams = streamCount / stuckEvery
	stuckTotal   = stuckStreams * stuckBacklog
	restTotal    = (streamCount - stuckStreams) * restBacklog

	firstStation = 50000
)

func streamFrame(stream, minute int) []byte {
	return simulator.Station{ID: strconv.Itoa(firstStation + stream)}.AppendBenchFrame(nil, newYear.Add(time.Duration(minute)*time.Minute))
}

// streamsFile writes the backlog, with the stuck streams' frames spread evenly among the rest's.
func streamsFile(t *testing.T, path string, rest *tally) {
	file, err := os.Create(path)
	rig.Must(t, err)
	out, stuck, others := bufio.NewWriter(file), 0, 0
	for minute := range restBacklog {
		for stream := range streamCount {
			if stream%stuckEvery == 0 {
				continue
			}
			for others++; stuck*restTotal < others*stuckTotal; stuck++ {
				fmt.Fprintf(out, "%s\n", streamFrame(stuck%stuckStreams*stuckEvery, stuck/stuckStreams))
			}
			body := streamFrame(stream, minute)
			rest.send(body)
			fmt.Fprintf(out, "%s\n", body)
		}
	}
	rig.Must(t, errors.Join(out.Flush(), file.Close()))
}

// streamsServer is the far side.
type streamsServer struct {
	stuck bool // whether it refuses some streams and ignores others
	rest  tally
	open  atomic.Bool  // until then it is unavailable, so that the backlog builds up
	taken atomic.Int64 // of all streams
	live  chan arrival
}

func (s *streamsServer) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	station, _ := strconv.Atoi(r.Header.Get("IIIII")) // a wrong one fails the tally
	switch stream := station - firstStation; {
	case err != nil || !s.open.Load():
		reply.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/line":
		s.live <- arrival{body, time.Now()}
	case stream%stuckEvery != 0:
		s.rest.arrive(body)
		s.taken.Add(1)
	case !s.stuck:
		s.taken.Add(1)
	case stream%(2*stuckEvery) == 0:
		reply.WriteHeader(http.StatusForbidden)
	default:
		<-r.Context().Done()
	}
}

// TestStuckStreams drains the same backlog of 5,000 streams twice, with default settings: once with a
// hundred streams stuck, and once with none. It then times live frames of the other streams.
func TestStuckStreams(t *testing.T) {
	with, without := measureStreams(t, true), measureStreams(t, false)
	for i, row := range [][2]string{
		{"rate, from the start", "%.0f/s"},
		{"time to the first tenth", "%.1f s"},
		{"rate after that", "%.0f/s"},
		{"live latency, median", "%.2f ms"},
		{"live latency, 99th percentile", "%.2f ms"},
		{"peak anonymous memory", "%.1f MiB"},
		{"peak resident memory", "%.1f MiB"},
	} {
		report(t, "5,000 streams to HTTP: "+row[0], row[1], result{"100 stuck", with[i]}, result{"none stuck", without[i]})
	}
}

// measureStreams returns the figures of one run, in the order of the rows.
func measureStreams(t *testing.T, stuck bool) []float64 {
	far, line := &streamsServer{stuck: stuck, live: make(chan arrival, 1000)}, rig.NewPty(t)
	server := httptest.NewServer(far)
	t.Cleanup(server.Close) // after the daemon has gone, and the requests without an answer with it
	sink := fmt.Sprintf("[sink.out]\ntype = \"http\"\nurls = [\"%s/{input}\"]\n", server.URL)
	d := rig.NewDaemon(t, "[input.in]\ntype = \"files\"\ndir = \"in\"\nformat = \"cma\"\n"+sink)
	streamsFile(t, d.Mkdir("in")+"/frames.txt", &far.rest)
	d.Start().WaitStatus("the backlog to be accepted", func(s rig.Status) bool { return s.Sink("out").Backlog == stuckTotal+restTotal })
	d.Stop()

	d.WriteConfig(line.Input("line") + "max_drift = \"0\"\n" + sink)
	far.open.Store(true)
	anonymous, began := 0, time.Now()
	sample := func() { anonymous = max(anonymous, d.ProcValue(t, "status", "RssAnon")) }
	d.Start()
	// The rates count all that is taken until the last of the rest is in, which is fair to both runs.
	// The first tenth includes the time that it takes to find out which streams are stuck.
	var tenthAfter, tenthTaken float64
	for arrived := 0; arrived < restTotal; time.Sleep(20 * time.Millisecond) {
		if sample(); time.Since(began) > 2*rig.Patience {
			t.Fatalf("only %d of the %d that are not stuck have arrived", arrived, restTotal)
		}
		far.rest.mu.Lock()
		arrived = far.rest.arrived
		far.rest.mu.Unlock()
		if arrived < restTotal/10 {
			tenthAfter, tenthTaken = time.Since(began).Seconds(), float64(far.taken.Load())
		}
	}
	after, taken := time.Since(began).Seconds(), float64(far.taken.Load())
	far.rest.settle(t, restTotal)
	owed := map[bool]int64{true: stuckTotal}[stuck]
	d.WaitUp("line").WaitStatus("only the stuck streams to be owed", func(s rig.Status) bool { return s.Sink("out").Backlog == owed })

	// The live frames span 20 s, which takes in a timeout and a retry of each stuck stream.
	var times []float64
	for n := range 400 {
		time.Sleep(50 * time.Millisecond)
		times = append(times, milliseconds(far.trip(t, line, streamFrame(n*10+1, restBacklog))))
		sample()
	}
	slices.Sort(times)
	if status := d.Status(); status.Spool.Held > 0 || status.Alarmed("sink out") != stuck {
		t.Errorf("nothing should be held, and only stuck streams should raise an alarm: %d held, and %+v", status.Spool.Held, status.Alarms)
	}
	defer d.Stop()
	return []float64{
		taken / after, tenthAfter, (taken - tenthTaken) / (after - tenthAfter), median(times), times[len(times)*99/100],
		float64(anonymous) / 1024, float64(d.ProcValue(t, "status", "VmHWM")) / 1024,
	}
}

// trip writes a frame to the line, and times it until the server has it.
func (s *streamsServer) trip(t *testing.T, line *rig.Pty, frame []byte) time.Duration {
	deadline, began := time.After(rig.Patience), time.Now()
	for line.WriteLine(frame); ; {
		select {
		case a := <-s.live:
			if bytes.Equal(a.body, frame) {
				return a.at.Sub(began)
			}
		case <-deadline:
			t.Fatalf("the live frame %.40q did not arrive", frame)
		}
	}
}
