//go:build servers

package reload

import (
	"fmt"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestHundredReloadsInAnOutageLoseNothing(t *testing.T) {
	t.Parallel()
	vhost := rig.SharedRabbit(t).NewVhost(t)
	vhost.AddUser("station", "password-100")
	// One address refuses connections, and the other takes them and says nothing.
	links := []*rig.Link{rig.NewLink(t, vhost.Rabbit.Addr), rig.NewLink(t, vhost.Rabbit.Addr)}
	links[0].Set(rig.Conditions{Refuse: true})
	links[1].Set(rig.Conditions{Swallow: rig.Both})
	addr := rig.Loopback(rig.FreePort())
	const idle = "match = [\"acid-rain\"]\n"
	extras := []string{"", fileSink("disk") + idle, rig.RogueSink(t, "mine", "good") + idle, deadSink("spare") + idle + fileSink("disk") + idle}

	s := newSite(t, "")
	vhost.Track(&s.ledger)
	config := func(n int) string {
		s.WriteFile("password", fmt.Appendf(nil, "password-%d\n", n))
		return fmt.Sprintf("[admin]\nlisten = %q\n[sink.province]\ntype = \"amqp\"\nurls = [%q]\nusername = \"station\"\npassword_file = \"password\"\nretry = \"500ms\"\n",
			addr, vhost.URLVia(links[n/2%2].Addr)) + extras[n%len(extras)]
	}
	s.write(config(0))
	s.Start().WaitUp("aws")
	s.feed(5)
	before := rig.FootprintAt(t, addr)

	for n := 1; n <= 100; n++ {
		// Every reload falls in the middle of a frame.
		s.line.WriteLine(s.next())
		frame := s.next()
		s.line.Write(frame[:n%len(frame)])
		if said := s.reload(config(n)); !strings.Contains(said, "sink province") || strings.Contains(said, "input aws") {
			t.Fatalf("reload %d:\n%s", n, said)
		}
		s.line.WriteLine(frame[n%len(frame):])
	}
	s.feed(1)
	if backlog := s.Status().Sink("province").Backlog; backlog != int64(s.frames) {
		t.Errorf("%d of %d frames are owed", backlog, s.frames)
	}
	rig.WaitFootprint(t, addr, before)

	links[0].Heal()
	s.wantOnce()
	if strings.Contains(s.Log(), "password-") {
		t.Error("a password is in the log")
	}
}
