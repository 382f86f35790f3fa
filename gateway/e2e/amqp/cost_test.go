//go:build servers && bench

package amqp

import (
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// TestADayOfRefusals watches the first minutes of each mistake, and scales the bytes of one try to a day.
func TestADayOfRefusals(t *testing.T) {
	const (
		watch = 100 * time.Second
		// Once the pauses have grown they lie between 4 and 8 minutes.
		meanPause = 6 * time.Minute
		// Each segment of TCP carries 52 bytes of headers. A try takes fewer than 40, with the acknowledgements.
		packetBytes = 40 * 52
		budget      = 3_000_000
	)
	certs := largeCerts(t)
	r := rig.StartRabbit(t, rig.RabbitOptions{TLS: certs})
	for name, test := range map[string]struct{ password, settings, alarm string }{
		"login":         {"wrong", "", "refused the login"},
		"exchange":      {"guest", "exchange = \"X.TYPO\"\n", "no exchange"},
		"command queue": {"guest", "command_queue = \"Q.TYPO\"\nheartbeat = \"1h\"\n", "no queue"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link := rig.NewLink(t, r.TLSAddr)
			d := rig.NewDaemon(t, secureSink(r.NewVhost(t), link, certs)+"commands = true\n"+test.settings)
			d.WriteFile("password", []byte(test.password))
			d.Start().WaitStatus("the refusal", func(st rig.Status) bool { return st.Alarmed(test.alarm) })
			time.Sleep(watch / 2)
			early := link.Connections()
			time.Sleep(watch / 2)
			tries := link.Connections()
			if tries-early > 2 {
				t.Errorf("it still tried %d times in %v", tries-early, watch/2)
			}
			each := (link.Carried(rig.Up) + link.Carried(rig.Down)) / tries
			day := (each + packetBytes) * (tries + 3 + int(24*time.Hour/meanPause)) // Three more doublings reach the longest pause.
			t.Logf("%d tries in %v, of %d bytes each: %.2f MB a day with packet headers", tries, watch, each, float64(day)/1e6)
			if day > budget {
				t.Errorf("that is over %d bytes", budget)
			}
		})
	}
}
