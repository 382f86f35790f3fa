//go:build servers

package amqp

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// These share a node of their own, and take turns with it.
func TestTroubleAtTheBrokerLosesNothing(t *testing.T) {
	t.Parallel()
	r := rig.StartRabbit(t, rig.RabbitOptions{})

	t.Run("killed under one station, and down as another starts", func(t *testing.T) {
		early, late := newStation(t, r, quick), newStation(t, r, quick)
		early.vhost.Track(&early.ledger)
		late.vhost.Track(&late.ledger)
		early.Start().WaitUp()
		early.send(200)
		r.Kill()
		early.send(200)
		late.Start().WaitUp("aws")
		late.send(400)
		early.alarmed("sink province down")
		late.alarmed("sink province down")
		r.Start(t)
		for _, s := range []*station{early, late} {
			s.send(200)
			s.heals()
		}
	})

	t.Run("a memory alarm, through which inputs, reload and stop go on", func(t *testing.T) {
		s := newStation(t, r, "")
		s.vhost.Track(&s.ledger)
		s.Start().WaitUp()
		s.send(100)
		r.MemoryAlarm(t, true)
		s.send(200)
		s.alarmed("blocked publishing")
		s.send(100)
		s.stored()

		s.WriteConfig(s.config + "window = 4096\n")
		s.MustRun("reload")
		s.send(100)
		if st := s.stored(); st.Sink("province").Backlog == 0 {
			t.Errorf("nothing is owed, though the broker is blocked: %s", st.JSON)
		}
		s.Stop()

		s.Start().WaitUp("aws")
		s.send(100)
		r.MemoryAlarm(t, false)
		s.heals()
	})
}

func TestALinkThatSwallowsAndThenResetsLosesNothing(t *testing.T) {
	t.Parallel()
	s := running(t, "")
	s.send(200)
	s.link.Set(rig.Conditions{Swallow: rig.Both})
	s.send(200)
	s.stored()
	s.link.Heal()
	s.link.Reset()
	s.send(200)
	s.heals()
}

func TestASilentConnectionIsReplacedUnaided(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]rig.Direction{"up": rig.Up, "down": rig.Down, "both ways": rig.Both} {
		for _, busy := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, busy %v", name, busy), func(t *testing.T) {
				t.Parallel()
				s := running(t, quick)
				s.send(50)
				s.heals()
				first := s.link.Connections()
				s.link.Set(rig.Conditions{Swallow: way})
				if busy {
					s.send(100)
				}
				rig.Eventually(t, "another connection", func() bool { return s.link.Connections() > first })
				s.link.Heal()
				s.send(50)
				s.heals()
			})
		}
	}
}

func TestABulletinThatTakesLongerThanTheTimeoutStillCrossesASlowLink(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "timeout = \"8s\"\n")
	s.vhost.Track(&s.ledger)
	s.link.Set(rig.Conditions{Rate: 9600 / 8})
	s.Start().WaitUp()
	first, body := s.link.Connections(), bytes.Repeat([]byte("slow "), 3000)
	s.ledger.Expect("", body)
	s.MustRun("submit", s.WriteFile("large.txt", body))
	if s.heals(); s.link.Connections() != first {
		t.Errorf("the link was taken for dead")
	}
}

func TestASinkThatIsDownAtStartHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	hung := rig.NewLink(t, rig.SharedRabbit(t).Addr)
	hung.Set(rig.Conditions{Stall: rig.Both})
	s := newStation(t, rig.SharedRabbit(t), rig.AMQPSink("absent", "amqp://"+rig.Loopback(rig.FreePort()))+
		rig.AMQPSink("hung", "amqp://"+hung.Addr)+"timeout = \"10m\"\nheartbeat = \"10m\"\n")
	s.vhost.Track(&s.ledger)
	s.Start().WaitUp("aws")
	s.send(100)
	s.ledger.Settle(t)
	if st := s.alarmed("sink absent down"); st.Sink("absent").Backlog != 100 || st.Sink("hung").Backlog != 100 {
		t.Errorf("the other sinks are not owed everything: %s", st.JSON)
	}
}

func TestAWrongPasswordIsNamedAndHoldsNothing(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "retry = \"200ms\"\n")
	s.vhost.Track(&s.ledger)
	password := s.WriteFile("password", []byte("s3cret\n"))
	s.WriteConfig(strings.Replace(s.config, `password = "guest"`, `password_file = "password"`, 1))
	s.Start().WaitUp("aws")
	s.send(50)
	if st := s.alarmed("check username and password"); st.Spool.Held > 0 || strings.Contains(st.JSON+s.Log(), "s3cret") {
		t.Errorf("bulletins are held, or the password is out: %s", st.JSON)
	}
	rig.Must(t, os.WriteFile(password, []byte("\ufeffguest\r\n"), 0o600))
	s.heals()
}

// The tries of a whole day, at the default of one in ten seconds, are made without the pauses.
func TestADaysOutageLogsAFewLines(t *testing.T) {
	t.Parallel()
	s := running(t, "retry = \"1ms\"\n")
	before := len(s.Log())
	s.link.Set(rig.Conditions{Refuse: true})
	s.link.Reset()
	s.send(100)
	for tries := 1080; tries <= 8640; tries += 1080 {
		rig.Eventually(t, "more tries", func() bool { return s.link.Connections() >= tries })
	}
	s.link.Heal()
	s.heals()
	if log := s.Log()[before:]; strings.Count(log, "\n") > 10 || !strings.Contains(log, "problem") || !strings.Contains(log, "recovered") {
		t.Errorf("the outage is to be logged as it starts and as it ends, but it left:\n%.3000s", log)
	}
}
