//go:build servers

package amqp

import (
	"strings"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
)

func TestAMissingBindingHoldsBackOnlyItsKind(t *testing.T) {
	t.Parallel()
	s := running(t, quick)
	s.send(200)
	s.vhost.Bind("#.OTHER")
	s.vhost.Unbind("#")
	s.send(200)
	s.alarmed("unroutable")

	note := []byte("a bulletin of another kind")
	s.ledger.Expect("other", note)
	s.MustRun("submit", s.WriteFile("note.txt", note))
	st := s.WaitStatus("the other kind to pass", func(st rig.Status) bool {
		return st.Spool.Stored == 401 && st.Sink("province").ByKind["other"] == 0
	})
	if st.Sink("province").Backlog < 200 || st.Spool.Held > 0 {
		t.Errorf("the frames are to stay owed: %s", st.JSON)
	}

	s.vhost.Bind("#")
	s.send(200)
	s.heals()
}

func TestWhatAFullQueueNacksArrivesLater(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "retry = \"200ms\"\n") // a short timeout could fill the queue with repeats
	s.vhost.DeleteQueue(rig.Queue)
	s.vhost.Declare(rig.Exchange, rig.Queue, "#", amqp091.Table{"x-max-length": 200, "x-overflow": "reject-publish"})
	s.Start().WaitUp()
	s.send(350)
	s.stored()
	st := s.WaitStatus("the queue to fill", func(st rig.Status) bool { return st.Alarmed("nack") && st.Sink("province").Backlog <= 150 })
	if st.Sink("province").Backlog != 150 || st.Spool.Held > 0 {
		t.Errorf("150 frames are to stay owed: %s", st.JSON)
	}
	s.vhost.Track(&s.ledger)
	s.heals()
}

func TestAFrameFromAMisSetDeviceIsHeldAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "")
	s.vhost.PermitKeys("guest", `^R\.OBS\.BCWH\.N\.57494\.`)
	s.vhost.Track(&s.ledger)
	s.Start().WaitUp()
	for i := range 5 {
		s.line.WriteLine(rig.Frame("99999", i))
		s.send(40)
	}
	s.heals()
	if held := s.MustRun("list", "--held"); s.Status().Spool.Held != 5 || !strings.Contains(held, "99999 is not a station of this gateway") {
		t.Errorf("the five frames are to be held, with the reason:\n%s", held)
	}
}
