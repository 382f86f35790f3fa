package host

import (
	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// attemptTable numbers the attempts that a plugin has envelopes of. An attempt is ended, at both ends, with
// the first batch after it is withdrawn or wholly answered. So the table grows only with what is in flight,
// however many streams there are.
type attemptTable struct {
	open map[*plugins.Attempt]*sentAttempt
	last uint64 // the highest number given
}

type sentAttempt struct {
	number uint64
	due    int // envelopes without an answer
}

// number fills in a batch's attempts, and those that end with it.
func (t *attemptTable) number(batch *protocol.EnvelopeBatch) {
	batch.Attempts = make([]uint64, len(batch.Envelopes))
	for i := range batch.Envelopes {
		attempt := batch.Envelopes[i].Attempt
		if attempt == nil {
			continue
		}
		sent := t.open[attempt]
		if sent == nil {
			t.last++
			sent = &sentAttempt{number: t.last}
			t.open[attempt] = sent
		}
		sent.due++
		batch.Attempts[i] = sent.number
	}
	for attempt, sent := range t.open {
		if sent.due <= 0 || attempt.Withdrawn() {
			batch.Ended = append(batch.Ended, sent.number)
			delete(t.open, attempt)
		}
	}
}

// answered counts an answer to an envelope of the attempt.
func (t *attemptTable) answered(attempt *plugins.Attempt) {
	if sent := t.open[attempt]; sent != nil {
		sent.due--
	}
}
