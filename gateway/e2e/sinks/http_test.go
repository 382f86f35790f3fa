package sinks

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// plainHTTPSink returns the config of a sink with default settings.
func plainHTTPSink(url string) string {
	return fmt.Sprintf("[sink.web]\ntype = \"http\"\nurls = [%q]\n", url)
}

func (r *receiver) plainSink() string { return plainHTTPSink("http://" + r.Addr + "/obs") }

func TestAStationThatGetsAnErrorHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusBadGateway} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			var ledger rig.Ledger
			s := startStation(t, newReceiver(t, &ledger, func(_ http.ResponseWriter, a arrival) int {
				if a.Get("IIIII") == "00000" {
					return status
				}
				return http.StatusOK
			}).plainSink())
			s.feed(frames("00000", plugins.SurfaceMinute, 0, 1)...)
			s.waitAlarm(fmt.Sprint("answered ", status))
			s.expect(&ledger, "good", minutes(0, 20)...)
			ledger.Settle(t)
			s.WaitStatus("only the one to be owed", func(st rig.Status) bool { return st.Sink("web").Backlog == 1 && st.Spool.Held == 0 })
		})
	}
}

func TestABulletinThatIsRefusedWhileItsSuccessorIsTakenIsHeld(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	bad := minutes(0, 1)[0]
	s := startStation(t, newReceiver(t, &ledger, func(_ http.ResponseWriter, a arrival) int {
		if bytes.Equal(a.body, bad) {
			return http.StatusBadRequest
		}
		return http.StatusOK
	}).plainSink())
	s.feed(bad)
	s.expect(&ledger, "good", minutes(1, 20)...)
	ledger.Settle(t)
	if st, held := s.drain(), s.MustRun("list", "--held"); st.Spool.Held != 1 || !strings.Contains(held, "400") {
		t.Errorf("%d are held:\n%s", st.Spool.Held, held)
	}
}

func TestTooLargeWithRetryAfterIsTemporary(t *testing.T) {
	t.Parallel()
	var (
		ledger   rig.Ledger
		requests atomic.Int32
	)
	s := startStation(t, newReceiver(t, &ledger, func(w http.ResponseWriter, _ arrival) int {
		if n := requests.Add(1); n <= 2 {
			w.Header().Set("Retry-After", fmt.Sprint(n-1))
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	}).plainSink())
	s.expect(&ledger, "minutes", minutes(0, 5)...)
	if st := s.drain(); st.Spool.Held > 0 {
		t.Fatalf("%d are held", st.Spool.Held)
	}
	ledger.Settle(t)
}

func TestFiftyStreamsThatHangHoldUpNoneOfFiveThousand(t *testing.T) {
	t.Parallel()
	const streams, hung = 5000, 50
	var ledger rig.Ledger
	r := newReceiver(t, &ledger, func(_ http.ResponseWriter, a arrival) int {
		if strings.HasSuffix(a.Get("IIIII"), "07") {
			<-t.Context().Done()
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	s := startStation(t, r.plainSink())
	var all [][]byte
	for i := range streams {
		frame := rig.Frame(fmt.Sprint(60000+i), 0)
		if all = append(all, frame); i%(streams/hung) != 7 {
			ledger.Expect("", frame)
		}
	}
	s.feed(all...)
	if tally := ledger.Settle(t); tally.Repeats > 0 {
		t.Errorf("%+v", tally)
	}
	s.WaitStatus("an alarm for those that hang", func(st rig.Status) bool { return st.Sink("web").Backlog == hung && !st.Healthy })
}

func TestANewTokenIsTriedWithoutAReload(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	s := newStation(t, newReceiver(t, &ledger, func(_ http.ResponseWriter, a arrival) int {
		if a.Get("Authorization") != "Bearer new" {
			return http.StatusUnauthorized
		}
		return http.StatusOK
	}).plainSink()+"token_file = \"token\"\n")
	s.WriteFile("token", []byte("old\n"))
	s.start().expect(&ledger, "minutes", minutes(0, 5)...)
	s.waitAlarm("answered 401")
	s.WriteFile("token", []byte("new\n"))
	ledger.Settle(t)
}
