package commands

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func TestACommandForASecondStationLeavesTheHostsDataAndDeviceAlone(t *testing.T) {
	t.Parallel()
	mast := rig.NewPty(t)
	s := newStation(t, rig.Station, "[station]\nid = '57494'\nprovince = 'BCWH'\nalso = ['Q1001']\n"+folderSink+mast.Input("mast"))
	s.edit(`backfill = "0"`, "")
	s.Start().WaitUp()
	s.drop("read", "IIIII: 57494\r\nREADDATA").is(t, "done", "BG,57494")
	for minute := range 3 {
		mast.WriteLine(rig.Frame("Q1001", minute))
	}
	s.WaitStatus("all to leave", func(st rig.Status) bool {
		return st.Input("aws").Accepted == 1 && st.Input("mast").Accepted == 3 && st.Drained()
	})

	const resend = "@resend 2019-01-01 2099-01-01 surface-*"
	s.drop("second", "IIIII: Q1001\r\n"+resend).is(t, "done", "again: 3; found: 3")
	s.drop("host", "IIIII: 57494\r\n"+resend).is(t, "done", "again: 1; found: 1")
	s.drop("both", resend).is(t, "done", "found: 4")
	s.drop("none", "@resend 2010-01-01 2010-01-01").is(t, "done", "again: 0; found: 0")

	from := time.Now().Add(-3 * time.Hour).Truncate(time.Minute)
	backfill := fmt.Sprint("@backfill ", stamp(from), " ", stamp(from.Add(9*time.Minute)), " surface-minute")
	s.drop("no-history", "IIIII: Q1001\r\n"+backfill).is(t, "done", "fetched: 0; found: 0")
	s.drop("no-device", "IIIII: Q1001\r\nQZ").is(t, "refused", "for station Q1001")
	s.drop("named", "IIIII: Q1001\r\nReceiver: aws\r\nQZ").is(t, "refused", "none of station Q1001")
	s.wrote("READDATA")
	s.drop("history", "IIIII: 57494\r\n"+backfill).is(t, "done", "fetched: 10; found: 10; here already: 0")
}

func TestStatusByCommandHasTheVersionAndTheVerdict(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.Station, folderSink)
	s.Start()
	var local, remote struct{ Version, Verdict string }
	rig.Must(t, json.Unmarshal([]byte(s.Run("status", "--json").Stdout), &local))
	rig.Must(t, json.Unmarshal([]byte(s.drop("status", "@status").Body), &remote))
	if remote.Version == "" || remote.Version != local.Version || remote.Verdict == "" {
		t.Errorf("@status has %+v, and status has %+v", remote, local)
	}
}
