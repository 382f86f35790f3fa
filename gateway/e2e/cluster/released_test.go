package cluster

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// The archive holds a spool that version 0.0.136 wrote, and what its export command printed. Its sink
// "web" took five frames, answered 400 to one of station 00000, and so never got the next twenty.
const (
	blockedSpool               = "testdata/blocked-0.0.136.zip"
	takenBefore, blockedBehind = 5, 20
)

func TestBlockedBacklogOfTheReleasedVersionDrains(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	var mended atomic.Bool
	uuids := map[string]string{} // by body
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.Header.Get("IIIII") == "00000" && !mended.Load() {
			reply.WriteHeader(http.StatusBadRequest)
			return
		}
		uuid := r.Header.Get("Idempotency-Key")
		if uuid != uuids[string(body)] {
			t.Errorf("%q came as %s, and was stored as %q", body, uuid, uuids[string(body)])
		}
		ledger.Arrived(uuid, body)
	}))
	defer server.Close()
	d := rig.NewDaemon(t, fmt.Sprintf("[sink.web]\ntype = \"http\"\nurls = [\"http://%s/obs\"]\n", server.Listener.Addr()))

	archive, err := zip.OpenReader(blockedSpool)
	rig.Must(t, err)
	defer archive.Close()
	rig.Must(t, os.CopyFS(d.Dir, archive))
	export, err := os.ReadFile(d.Path("export.jsonl"))
	rig.Must(t, err)
	for _, line := range bytes.Split(bytes.TrimSpace(export), []byte("\n"))[takenBefore:] {
		var e struct{ UUID, IIIII, Body string }
		rig.Must(t, json.Unmarshal(line, &e))
		uuids[e.Body] = e.UUID
		ledger.Expect(e.IIIII, []byte(e.Body))
	}
	server.Start()

	d.Start().WaitStatus("the good frames to pass the refused one", func(s rig.Status) bool {
		return ledger.Tally().Arrived == blockedBehind && s.Sink("web").Backlog == 1 && s.Alarmed("refused:surface-minute")
	})
	mended.Store(true)
	ledger.Settle(t)
	status := d.WaitStatus("the backlog and the alarm to go", func(s rig.Status) bool { return s.Drained() && !s.Alarmed("sink web") })
	if spool := status.Spool; spool.Held+spool.Dropped+spool.Damaged > 0 {
		t.Errorf("the spool has %+v", spool)
	}
	if stored := strings.Count(d.MustRun("export"), "\n"); stored != takenBefore+1+blockedBehind {
		t.Errorf("%d bulletins can be exported, and %d were stored", stored, takenBefore+1+blockedBehind)
	}
}
