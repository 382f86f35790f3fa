package amqp

import (
	"fmt"
	"slices"
	"time"

	"stationgate/plugins"
)

const (
	alarmQuorum = "quorum"
	// watchTime is how often the sink looks at what is in flight. An idle sink does not look.
	watchTime = 2 * time.Second
	// inheritedLooks is for how many looks an alarm of an earlier connection stands without new evidence.
	inheritedLooks = 5
)

// watch names the likely cause when the broker has read a bulletin and does not answer for it. It also closes
// the connections of streams whose backlog has gone.
func (s *sink) watch() {
	var (
		suspect *pending
		read    bool // the broker has read suspect
	)
	for looks := 1; plugins.Sleep(s.ctx, watchTime); looks++ {
		s.mu.Lock()
		silent, blocked := suspect != nil && !suspect.answered, s.blocked
		raised := read
		if !silent {
			suspect, read = s.oldest(), false
		}
		s.releaseIdle()
		s.assign() // A channel that has been silent for long enough may be used again.
		idle := suspect == nil && len(s.connections) == 1
		s.mu.Unlock()

		switch {
		case silent && blocked: // That has an alarm of its own.
		case silent && read:
			s.env.Critical(alarmQuorum, fmt.Sprintf("the broker answers, but neither confirms nor refuses %s: "+
				"a quorum queue for that key has probably lost its quorum", suspect.key),
				"start the broker's stopped nodes; `rabbitmq-queues quorum_status` shows a queue's members")
		case silent:
			read = s.roundTrip()
		case raised || looks >= inheritedLooks:
			s.env.Clear(alarmQuorum)
		}
		if idle && looks >= inheritedLooks {
			select {
			case <-s.busy:
			case <-s.ctx.Done():
			}
		}
	}
}

// oldest returns the unanswered bulletin that has waited longest, or nil.
func (s *sink) oldest() (oldest *pending) {
	for _, conn := range s.connections {
		for _, ch := range conn.channels {
			if len(ch.pending) > 0 && ch.pending[0].confirm != nil && (oldest == nil || ch.pending[0].since.Before(oldest.since)) {
				oldest = ch.pending[0]
			}
		}
	}
	return oldest
}

func (s *sink) releaseIdle() {
	for _, conn := range slices.Clone(s.connections[1:]) {
		if ch := conn.channels[0]; len(ch.pending) == 0 && time.Since(ch.used) > watchTime {
			s.release(conn)
		}
	}
}

// roundTrip reports whether the broker answers a request. It has then read all that was written before it, so a
// slow link is not taken for a silent queue. The request has a channel of its own, since the library cannot make
// one beside a publish.
func (s *sink) roundTrip() bool {
	ch, err := s.shared.Channel()
	return err == nil && ch.Close() == nil
}
