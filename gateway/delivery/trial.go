package delivery

import (
	"math"
	"time"
)

const (
	firstTrial, longestTrialPause = 10 * time.Second, time.Hour
	refusalsBeforeTrial           = 3
	trialLength                   = 5 // the oldest bulletins that a trial tries, before it skips to the newest
)

// trial finds out whether the far side refuses a whole stream, or only its oldest bulletins.
//
// A bulletin that the far side will never take must not block its stream for good. But a far side that
// takes nothing must get the stream in order when it is mended. So now and then, just after the oldest
// was refused, the next few are probed, and then the newest. A bulletin is held only if a probe of it
// is refused both before and after a later one is taken.
type trial struct {
	refusals   int       // of the oldest bulletin
	nextAt     time.Time // when the next trial may begin
	position   int       // which bulletin the next probe takes: 0 for the oldest, as it is between trials
	exhaustive bool      // the newest was taken, so those that were skipped for it are now probed one by one

	// These are numbers in the spool, as Item.Seq gives them.
	refusedBelow uint64 // each bulletin below it has been refused as a probe
	holdBelow    uint64 // what refusedBelow was when a later bulletin was taken
}

// cancel returns to probing the oldest bulletin, and forgets that a later one was taken.
func (t *trial) cancel() { t.refusals, t.position, t.holdBelow = 0, 0, 0 }

// laterOneTaken ends a trial in which the far side has taken a bulletin.
func (t *trial) laterOneTaken() {
	t.position, t.holdBelow, t.exhaustive = 0, t.refusedBelow, t.position > trialLength && !t.exhaustive
}

// advanceTrial takes in that the probe of bulletin seq was refused. It reports whether a later one is probed at once.
func (st *stream) advanceTrial(seq uint64, now time.Time) bool {
	t := &st.trouble.trial
	if t.position == 0 && !t.exhaustive {
		if t.refusals++; t.refusals < refusalsBeforeTrial || now.Before(t.nextAt) {
			return false
		}
	}
	if next := t.position + 1; t.position < trialLength || t.exhaustive {
		t.refusedBelow = max(t.refusedBelow, seq+1)
		if st.countAside(next+1) > next {
			if t.position = next; next == trialLength && !t.exhaustive {
				t.position = st.countAside(math.MaxInt) - 1
			}
			return true
		}
	}
	if t.position > 0 {
		t.nextAt = now.Add(min(now.Sub(st.trouble.since), longestTrialPause))
	}
	t.position, t.exhaustive = 0, false
	return false
}
