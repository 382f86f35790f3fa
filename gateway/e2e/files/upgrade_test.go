package files

import (
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/spool"
)

// The positions that release 0.0.136 stored for the files in these tests, whose mtime was oldMtime.
const (
	oldWhole = "61d46e1e16419800000000001000000000000000b0f7420a"
	oldLines = "62272028264198000000000011000000000000008d7be4b709000000000000005685c7db08000000000000001153ba6d" +
		"000000000000000000000000000000000000000000000000120000000000000000005fef68822c30"
	oldTable = "5dbfca192b4198000000000097000000000000009079e2637a000000000000004085e8c197000000000000009079e263" +
		"000000000000000000000000000000000000000000000000990000000000000000005fef68822c30"
	oldTableState = `{"header":"IlRPQTUiLCJIaWxsIiwiQ1IxMDAwIiwiMSIsIk9TIiwiQ1BVOmhpbGwuQ1IxIiwiNyIsIk1pbnV0ZSINCiJUSU1FU1RBTVAiLCJSRUNPUkQiLCJBaXJUIg0K` +
		`IlRTIiwiUk4iLCJEZWcgQyINCiIiLCIiLCJBdmciDQo="}`
)

// oldMtime is later than the birth of a test's files, as the last write to a file always is.
var oldMtime = time.Date(2080, 1, 1, 0, 0, 0, 0, time.UTC)

func (s station) storePosition(key, hexadecimal, rest string) {
	s.t.Helper()
	value, err := hex.DecodeString(hexadecimal)
	rig.Must(s.t, err)
	store, err := spool.Open(s.Path("spool"), spool.Limits{})
	rig.Must(s.t, err)
	err = store.Append(spool.Batch{State: map[string][]byte{"i/folder/" + key: append(value, rest...)}})
	rig.Must(s.t, errors.Join(err, store.Close()))
}

func TestAGrowingFileGoesOnFromThePositionOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ what, settings, position, state, sent, next, want string }{
		{"lines", lines, oldLines, "", text(rain, rain), text(rain), rain},
		{"toa5", toa5, oldTable, oldTableState, header + row(0), row(1), header + row(1)},
	} {
		for when, grewFirst := range map[string]bool{" grew before the start": true, " grew after it": false} {
			t.Run(c.what+when, func(t *testing.T) {
				t.Parallel()
				s := newStation(t, c.settings)
				s.storePosition("file/a\x00", c.position, c.state)
				s.add("a", c.sent)
				if s.setMtime("a", oldMtime); grewFirst {
					s.add("a", c.next)
				}
				if s.Start().WaitUp(); !grewFirst {
					time.Sleep(lull)
					s.add("a", c.next)
				}
				s.expectIDs(c.want)
			})
		}
	}
}

func TestAWholeFileThatTheFirstReleaseSentIsSentOnlyIfItHasChanged(t *testing.T) {
	t.Parallel()
	s := newStation(t, "")
	for name, body := range map[string]string{reportName: "57494 1", "plain.txt": "57494 1", "changed.txt": "57494 2"} {
		s.storePosition("file/"+name+"\x00", oldWhole, "")
		s.add(name, body+ending)
	}
	s.Start()
	s.expectIDs("57494 2" + ending)
}

func TestIgnoreOlderCountsFromTheFirstStartOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	s := newStation(t, lastWeek)
	s.putOld("in/archive")
	s.storePosition("since", "", time.Now().UTC().Format(time.RFC3339Nano))
	time.Sleep(50 * time.Millisecond) // the file system's clock moves in steps
	s.putOld("in/new")
	s.Start()
	s.expectIDs("in/new" + ending)
}

func TestAFirstVersionAndAFrameKeepTheDataIDsOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	const frame = "DMGD 57494 2026-12-30 14:00 111 1 2 3"
	for _, c := range []struct{ settings, name, body, end, id string }{
		{"", reportName, "57494 1" + ending, "", "0441f2535bdce5eb6a8d5d3025dbc08d"},
		{`format = "cma"`, "cma.txt", frame, "\r\n", "55a14aabb5c88940f64cfd21c2b269ed"},
	} {
		s := newStation(t, c.settings)
		s.add(c.name, c.body+c.end)
		s.Start()
		if id := s.expectIDs(c.body)[0]; id != c.id {
			t.Errorf("%s has the DataID %s, want %s", c.name, id, c.id)
		}
	}
}
