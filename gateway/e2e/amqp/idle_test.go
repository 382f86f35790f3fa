//go:build servers && bench

package amqp

import (
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// TestAnIdleDay watches six minutes of a station that has nothing to send, with TLS and commands, and scales them to a day.
func TestAnIdleDay(t *testing.T) {
	t.Parallel()
	const watch, budget = 6 * time.Minute, 1_200_000
	certs := largeCerts(t)
	r := rig.StartRabbit(t, rig.RabbitOptions{TLS: certs})
	link := rig.NewLink(t, r.TLSAddr)
	d := rig.NewDaemon(t, secureSink(r.NewVhost(t), link, certs)+"commands = true\n")
	d.WriteFile("password", []byte("guest"))
	d.Start().WaitUp()
	time.Sleep(20 * time.Second)
	before := wireBytes(t, d.Status())
	time.Sleep(watch)
	st := d.Status()
	day := (wireBytes(t, st) - before) * int(24*time.Hour/watch)
	t.Logf("%.2f MB a day, on %d connections", float64(day)/1e6, link.Connections())
	if day > budget || link.Connections() != 2 || len(st.Alarms) > 0 {
		t.Errorf("want at most %d bytes, two connections and no alarm: %v", budget, st.Alarms)
	}
}
