package delivery

import "time"

// window is how many bytes may be in flight on one link.
//
// Too few leave a long link idle. Too many queue up on a slow one, where nothing more urgent can
// pass them. So it follows the answers: it aims at the link's round trip, plus queueTarget.
type window struct {
	bytes          int
	roundTrip      time.Duration // the quickest answer so far
	roundTripBytes int           // the fewest bytes that have taken about that long
	rate           float64       // bytes a second that the link has just been seen to carry, at least
	inRounds       bool          // the sink works in rounds, each of several round trips
}

const (
	minWindow, maxWindow = 8 << 10, 16 << 20
	queueTarget          = 500 * time.Millisecond
	maxQueue             = 1 << 20                // the most bytes beyond those that a short link itself holds
	jitter               = 60 * time.Millisecond  // an answer may vary by this much without any queue
	maxGrowth            = 32                     // the factor by which the window may grow in one round trip
	longLink             = 200 * time.Millisecond // a round trip above this
	maxRoundTrip         = 2 * time.Second

	// These are in bytes a second.
	slowestLink = 100 // 1200 baud, with some loss
	unknownLink = 500 // assumed until the first answer
	slowLink    = 900 // 9.6 kbit/s, less what the protocols take
)

// newWindow returns the window for a sink whose answers each take so many round trips; 0 counts as 1.
func newWindow(trips int) window {
	return window{
		bytes: minWindow, roundTripBytes: maxWindow, rate: unknownLink,
		roundTrip: maxRoundTrip * time.Duration(max(trips, 1)), inRounds: trips > 1,
	}
}

// roundWait is how long a bulletin may wait for the round before its own, without that being a queue.
func (w *window) roundWait() time.Duration {
	if w.inRounds {
		return w.roundTrip
	}
	return 0
}

// answered adjusts the window to a bulletin whose answer took so long. answeredMeanwhile is the bytes
// that were answered in that time, and burst is those of its own batch, up to and including it.
func (w *window) answered(answeredMeanwhile, burst int, took time.Duration) {
	took = max(took, time.Microsecond)
	if took < w.roundTrip-jitter || burst < w.roundTripBytes && took < w.roundTrip+jitter {
		w.roundTripBytes = burst
	}
	w.roundTrip = min(w.roundTrip, took)
	w.setRate(answeredMeanwhile, took)
	queued, target := took-w.roundTrip, queueTarget+w.roundWait()
	// Doubling is quick enough on a short link, and one burst through a slow one cannot flood it.
	fits := float64(answeredMeanwhile) * min(float64(w.roundTrip+target)/float64(took), 2)
	if w.roundTrip > longLink && queued < jitter {
		// Only bytes that left together, beyond those that roundTrip was measured with, show spare capacity.
		fits = max(fits, float64(burst-w.roundTripBytes)*min(float64(queueTarget)/float64(max(queued, 1)), maxGrowth))
	}
	fitting := int(min(max(fits, minWindow), maxWindow))
	if queued > target {
		w.bytes = min(w.bytes, fitting)
	} else {
		w.bytes = max(w.bytes, fitting)
	}
	// On a fast link, half a second is more than it takes to keep the far side busy. This also takes
	// back what was allowed while a broker's slow first answers passed for a long link.
	if w.roundTrip <= longLink {
		w.bytes = int(min(float64(w.bytes), maxQueue+w.rate*max(w.roundTrip-jitter, 0).Seconds()))
	}
}

// setRate takes in that so many bytes have crossed in so long.
func (w *window) setRate(bytes int, took time.Duration) {
	w.rate = max(float64(bytes)/max(took, time.Microsecond).Seconds(), slowestLink)
}

// step is the least free room for which a batch is made. On a long link, much of the window must stay in use.
func (w *window) step() int {
	if w.roundTrip > longLink {
		return w.bytes / 8
	}
	return w.bytes / 4
}

// bundleBytes is the size for a bundle. One is answered only at its end. So it leaves half the window for the next
// to cross meanwhile, and on the slowest links it is small enough to be answered well within the timeout.
func (w *window) bundleBytes() int {
	const longestCrossing, least = 4 * time.Second, 1 << 10
	return int(min(float64(w.bytes/2), max(w.rate*longestCrossing.Seconds(), least)))
}

// likelyAnswer is when the answer to so many bytes is to be expected. Unlike crossingTime, it does not
// assume the worst of a link that has not been measured yet.
func (w *window) likelyAnswer(bytes int) time.Duration {
	if w.rate == unknownLink {
		return w.roundWait() + w.crossingTime(bytes/10)
	}
	return w.roundTrip + w.roundWait() + w.crossingTime(bytes)
}

// crossingTime is how long so many bytes may take to cross. A slow link is not a dead one.
func (w *window) crossingTime(bytes int) time.Duration {
	return time.Duration(float64(bytes) / w.rate * float64(time.Second))
}
