//go:build servers && bench

package amqp

import (
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// triesIn returns how often the gateway tries in so long a refusal, on average. Its pauses double up to 10 s, then
// grow to an eighth of the time that has passed, up to 8 minutes, and are cut by a random part of up to a half.
func triesIn(span time.Duration) (tries int) {
	for at, doubled := time.Duration(0), 100*time.Millisecond; at < span; tries++ {
		at += max(doubled, min(at/8, 8*time.Minute)) * 3 / 4
		doubled = min(2*doubled, 10*time.Second)
	}
	return tries
}

// TestADayOfRefusals watches the first minutes of each mistake, and scales the bytes of one try to a day.
func TestADayOfRefusals(t *testing.T) {
	const (
		watch = 4 * time.Minute
		// Each segment of TCP carries 52 bytes of headers. A try is reckoned at 30, with the acknowledgements.
		packetBytes = 30 * 52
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
			time.Sleep(watch)
			tries := link.Connections()
			if expected := triesIn(watch); tries > expected+4 {
				t.Errorf("it tried %d times in %v, and the scaling assumes %d", tries, watch, expected)
			}
			each := (link.Carried(rig.Up) + link.Carried(rig.Down)) / tries
			day := (each + packetBytes) * triesIn(24*time.Hour)
			t.Logf("%d tries in %v, of %d bytes each: %.2f MB a day with packet headers", tries, watch, each, float64(day)/1e6)
			if day > budget {
				t.Errorf("that is over %d bytes", budget)
			}
		})
	}
}
