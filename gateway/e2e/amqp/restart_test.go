//go:build servers

package amqp

import (
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func TestAKillAfterAcceptanceLosesNothing(t *testing.T) {
	t.Parallel()
	s := running(t, quick)
	s.send(200)
	s.link.Set(rig.Conditions{Swallow: rig.Up})
	s.send(200)
	s.stored()
	s.Kill()
	s.link.Heal()
	s.Start().WaitUp("aws")
	s.send(200)
	s.heals()
}

// The broker has the bulletin, but without the confirm the gateway cannot know that.
func TestABulletinWhoseConfirmNeverCameIsSentAgainAfterAKill(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.SharedRabbit(t), "")
	s.Start().WaitUp()
	s.link.Set(rig.Conditions{Swallow: rig.Down})
	s.send(1)
	inbox := s.vhost.Collect(rig.Queue)
	inbox.Wait(1)
	s.Kill()
	s.link.Heal()
	s.Start()
	for _, d := range inbox.Wait(2) {
		s.ledger.Arrived(d.MessageId, d.Body)
	}
	s.ledger.Settle(t)
}

func TestCleanRestartsRepeatNothing(t *testing.T) {
	t.Parallel()
	s := running(t, "")
	for i := range 20 {
		if i == 15 { // so that the last few stops find bulletins in flight
			s.link.Set(rig.Conditions{Delay: 60 * time.Millisecond})
		}
		s.send(10)
		s.stored()
		s.Stop()
		s.Start().WaitUp()
	}
	if tally := s.heals(); tally.Repeats > 0 {
		t.Errorf("%d bulletins came again", tally.Repeats)
	}
}

func TestAfterAKillOnlyWhatWasInFlightRepeats(t *testing.T) {
	t.Parallel()
	const window = 32
	s := running(t, "window = 32\n")
	s.send(300)
	s.heals()
	s.Stop() // what it had confirmed is now struck off on disk
	s.Start().WaitUp()

	before := s.ledger.Tally().Arrived
	s.link.Set(rig.Conditions{Swallow: rig.Down})
	s.send(300)
	s.stored()
	rig.Eventually(t, "unconfirmed bulletins to arrive", func() bool { return s.ledger.Tally().Arrived > before })
	s.Kill()
	s.link.Heal()
	s.Start()
	if tally := s.heals(); tally.Repeats == 0 || tally.Repeats > window {
		t.Errorf("%d bulletins came again, with a window of %d", tally.Repeats, window)
	}
}

func TestWhatWasConfirmedAWhileBeforeAKillDoesNotRepeat(t *testing.T) {
	t.Parallel()
	s := running(t, "")
	s.send(300)
	s.heals()
	s.send(1) // its commit carries the confirms so far
	s.stored()
	s.Kill()
	s.Start()
	if tally := s.heals(); tally.Repeats > 1 {
		t.Errorf("%d bulletins came again", tally.Repeats)
	}
}
