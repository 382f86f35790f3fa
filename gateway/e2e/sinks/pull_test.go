package sinks

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const pullSink = "[sink.local]\ntype = \"pull\"\ntimeout = \"200ms\"\n"

func (s *station) callPull(method, target string, body []byte) (lines []plugins.Envelope) {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", s.Socket)
	}}}
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://localhost/v1/pull/local/"+target, bytes.NewReader(body))
	rig.Must(s.t, err)
	response, err := client.Do(request)
	rig.Must(s.t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s: %s", target, response.Status)
	}
	for decoder := json.NewDecoder(response.Body); method == http.MethodGet && decoder.More(); {
		var e plugins.Envelope
		rig.Must(s.t, decoder.Decode(&e))
		lines = append(lines, e)
	}
	return lines
}

func TestPullKeepsWhatWasNotAcknowledgedThroughARestart(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	s := startStation(t, pullSink)
	s.WaitUp()
	s.expect(&ledger, "minutes", minutes(0, 500)...)
	for restarted := false; ledger.Tally().Missing > 0; {
		page := s.callPull(http.MethodGet, "fetch?max=50&wait=30s", nil)
		if !restarted && ledger.Tally().Arrived > 100 {
			s.Stop() // with this page fetched but not acknowledged
			s.start().WaitUp()
			restarted = true
			continue
		}
		var ids []string
		for _, e := range page {
			ledger.Arrived(e.Get(plugins.UUID), e.Body)
			ids = append(ids, e.Get(plugins.UUID))
		}
		body, err := json.Marshal(ids)
		rig.Must(t, err)
		s.callPull(http.MethodPost, "ack", body)
	}
	if s.drain(); ledger.Settle(t).Repeats > 0 {
		t.Errorf("something acknowledged came again: %+v", ledger.Tally())
	}
}

func TestTailReadsAPullSinkFromItsCursor(t *testing.T) {
	t.Parallel()
	s := startStation(t, pullSink)
	s.WaitUp()
	for _, batch := range [][][]byte{minutes(0, 300), minutes(300, 5)} {
		s.feed(batch...)
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		tail := s.Command(ctx, "tail", "--sink", "local", "--json")
		out, err := tail.StdoutPipe()
		rig.Must(t, err)
		rig.Must(t, tail.Start())
		var bodies [][]byte
		for lines := bufio.NewScanner(out); len(bodies) < len(batch) && lines.Scan(); {
			var e plugins.Envelope
			rig.Must(t, json.Unmarshal(lines.Bytes(), &e))
			bodies = append(bodies, e.Body)
		}
		if !slices.EqualFunc(bodies, batch, bytes.Equal) {
			t.Errorf("tail printed %d bulletins, want just the %d that were new", len(bodies), len(batch))
		}
		s.drain()
		cancel()
		_ = tail.Wait() // it was killed
	}
}

func TestPullHandsOutNothingThatWasDroppedHandedOverOrHasExpired(t *testing.T) {
	t.Parallel()
	s := startStation(t, pullSink+"[sink.other]\ntype = \"pull\"\nmatch = [\"result\"]\n[kind.status]\nlifetime = \"5s\"\n")
	s.WaitUp()
	offered := func(bodies [][]byte) {
		t.Helper()
		s.feed(bodies...)
		s.WaitStatus("an offer", func(st rig.Status) bool { return st.Sink("local").InFlight == len(bodies) })
	}
	for i, command := range [][]string{{"drop", "--owed", "--yes"}, {"resend", "--sink", "local", "--via", "other"}} {
		offered(minutes(3*i, 3))
		s.MustRun(command...)
		s.WaitStatus("the recall", func(st rig.Status) bool { return st.Sink("local").Up && st.Sink("local").InFlight == 0 })
	}
	offered(frames(rig.Station, plugins.Status, 0, 1))
	time.Sleep(5 * time.Second)
	if got := s.callPull(http.MethodGet, "fetch?wait=0s", nil); len(got) > 0 {
		t.Fatalf("%d were handed out", len(got))
	}
	if st := s.WaitStatus("it to be held", func(st rig.Status) bool { return st.Spool.Held == 1 }); st.Alarmed("recalled") {
		t.Fatalf("%+v", st.Alarms)
	}
}
