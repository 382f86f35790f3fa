//go:build servers

package receiver

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/bundle"
	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/envelope"
)

func TestASpoolFullOfHeldBulletinsSaysWhyAndHeals(t *testing.T) {
	t.Parallel()
	floodAndRelease(t, "dir = 'spool'\nquota = '8MiB'\n", 1200)
}

// floodAndRelease fills a spool with bulletins that a wrong list holds, mends the list, and expects all n in the archive.
func floodAndRelease(t *testing.T, spool string, n int) {
	v := rig.SharedRabbit(t).NewVhost(t)
	d := newReceiver(t, v, "list = 'stations.csv'\n[spool]\n"+spool)
	d.WriteFile("stations.csv", []byte("station,province\n50000,BEPK\n50001,BEPK\n50002,BCWH\n"))
	start, noise := time.Now().AddDate(0, 0, -1), rand.NewChaCha8([32]byte{})
	amqpPublisher(t, v)(n, func(i int) (rig.Envelope, []byte) {
		body := make([]byte, 16<<10)
		_, _ = noise.Read(body) // It never fails.
		return rig.NewEnvelope("BCWH", fmt.Sprint(50000+i%3), start.Add(time.Duration(i/3)*time.Minute), body), body
	})
	d.Start().WaitStatus("an alarm with the cause and the mend", func(s rig.Status) bool {
		return slices.ContainsFunc(s.Alarms, func(a rig.Alarm) bool {
			return a.Source == "input stations" && strings.Contains(a.Problem, "in BEPK, not in BCWH") && strings.Contains(a.Advice, "resend --held")
		})
	})
	d.WriteFile("stations.csv", []byte("station,province\n50000,BCWH\n50001,BCWH\n50002,BCWH\n"))
	d.MustRun("reload")
	d.MustRun("resend", "--held")
	d.WaitStatus("every bulletin, and the alarms to end", func(s rig.Status) bool {
		return s.Sink("archive").Delivered >= int64(n) && s.Spool.Held == 0 && !s.Spool.Full && !s.Alarmed("held")
	})
	if got := len(d.Archived("archive")); got != n {
		t.Errorf("the archive has %d of %d", got, n)
	}
}

func TestWhatAPersonCanRecoverNeverMakesWay(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	config := rig.NoStation + rig.AMQPInput("stations", v.URL()) + archive + "[spool]\ndir = 'spool'\n"
	d := rig.NewDaemon(t, config+"quota = '4MiB'\n").Start()
	const each = 50
	noise, body := rand.NewChaCha8([32]byte{}), make([]byte, 64<<10)
	for range each {
		_, _ = noise.Read(body) // It never fails.
		e := rig.NewEnvelope("BCWH", "57461", time.Now(), body)
		v.Publish(rig.Exchange, "R.OBS.BCWH.N.57494.OTHER", e.Table(), string(body))
		slices.Reverse(body)
		v.Publish(rig.Exchange, e.Key(), nil, "SGB\x08"+string(body))
	}
	d.WaitStatus("the spool to fill", func(s rig.Status) bool { return s.Alarmed("held bulletins fill") || s.Alarmed("discarded") })
	d.WriteConfig(config)
	d.MustRun("reload")
	if s := d.WaitStatus("the rest", func(s rig.Status) bool { return s.Input("stations").Held == 2*each }); s.Spool.Held != 2*each {
		t.Fatalf("%d of %d are still held", s.Spool.Held, 2*each)
	}
	expect(t, d.Run("resend", "--held"), 0, "Queued 0", "50 damaged bulletins", "50 bundles of a later version")
	expect(t, d.Run("resend", "--damaged"), 0, "Queued 50")
	if line := waitArchived(t, d, each)[0]; !strings.HasPrefix(line["aux.damaged"], "it is mislabelled") {
		t.Errorf("it is marked %q", line["aux.damaged"])
	}
}

// An export stands in for the spool of a release that could not read this one's bundles.
func TestAnUpgradedReceiverUnpacksTheBundlesThatItHeld(t *testing.T) {
	t.Parallel()
	packed, err := os.ReadFile("../../bundle/testdata/1.bundle")
	rig.Must(t, err)
	bulletins, err := new(bundle.Reader).Read(packed)
	rig.Must(t, err)
	held := rig.NewEnvelope(envelope.Unknown, envelope.Unknown, time.Now(), packed)
	held["kind"], held["level"], held["input"] = "other", "N", "stations"
	held["aux.held"], held["body_base64"] = "its bundle cannot be unpacked: it is of a later version than this release reads (1)", base64.StdEncoding.EncodeToString(packed)
	line, err := json.Marshal(held)
	rig.Must(t, err)
	d := newReceiver(t, rig.SharedRabbit(t).NewVhost(t), "").Start()
	expect(t, d.Run("submit", d.WriteFile("held.jsonl", append(line, '\n'))), 1, "1 held")
	expect(t, d.Run("resend", "--held"), 0, fmt.Sprint("Queued ", len(bulletins)))
	if got := waitArchived(t, d, len(bulletins)); got[0]["UUID"] == held["UUID"] || d.Status().Spool.Held != 0 {
		t.Errorf("the archive has %v", got)
	}
}
