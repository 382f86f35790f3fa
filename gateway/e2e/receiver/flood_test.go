//go:build servers

package receiver

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func TestASpoolFullOfHeldBulletinsSaysWhyAndHeals(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	d := newReceiver(t, v, "list = 'stations.csv'\n[spool]\ndir = 'spool'\nquota = '8MiB'\n")
	d.WriteFile("stations.csv", []byte("station,province\n50000,BEPK\n50001,BEPK\n50002,BCWH\n"))
	const n = 1200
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
	d.WriteConfig(rig.NoStation + rig.AMQPInput("stations", v.URL()) + "list = 'stations.csv'\n[spool]\ndir = 'spool'\n" + archive)
	d.MustRun("reload")
	d.WaitStatus("intake", func(s rig.Status) bool { in := s.Input("stations"); return in.Accepted+in.Held == n })
	expect(t, d.Run("resend", "--held"), 0, "Queued")
	d.WaitStatus("every bulletin, and the alarms to end", func(s rig.Status) bool {
		return s.Sink("archive").Delivered >= n && !s.Spool.Full && !s.Alarmed("held")
	})
	if got := len(d.Archived("archive")); got != n {
		t.Errorf("the archive has %d of %d", got, n)
	}
}
