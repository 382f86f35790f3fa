package delivery

import "time"

// window is how many bytes may be in flight on one link.
//
// Too few leave a long link idle. Too many queue up on a slow one, where nothing more urgent can
// pass them. So it follows the answers: it aims at the link's round trip, plus queueTarget.
type window struct {
	bytes     int
	base      time.Duration // the quickest answer, which is taken for the round trip
	baseBytes int           // the fewest bytes that have taken about that long
	rate      float64       // bytes a second that the link has just been seen to carry, at least
}

const (
	minWindow, maxWindow = 8 << 10, 16 << 20
	queueTarget          = 500 * time.Millisecond
	maxQueue             = 2 << 20
	queueUnseen          = 60 * time.Millisecond // less than this is no sign of a queue
	maxGrowth            = 32                    // in one round trip
	longLink             = 200 * time.Millisecond
	maxRoundTrip         = 2 * time.Second
	slowestLink          = 100 // bytes a second, or 1200 baud with some loss
	unknownLink          = 500
	slowLink             = 900 // 9.6 kbit/s, less what the protocols take
)

func newWindow() window {
	return window{bytes: minWindow, baseBytes: maxWindow, base: maxRoundTrip, rate: unknownLink}
}

// answered takes in that a bulletin had its answer after so long, in which so many bytes were answered.
// burst is the bytes of its own batch, up to and with it.
func (w *window) answered(inFlight, burst int, took time.Duration) {
	took = max(took, time.Microsecond)
	if took < w.base-queueUnseen || burst < w.baseBytes && took < w.base+queueUnseen {
		w.baseBytes = burst
	}
	w.base = min(w.base, took)
	w.setRate(inFlight, took)
	queued := took - w.base
	// Doubling is quick enough on a short link, and one burst through a slow one cannot flood it.
	fits := float64(inFlight) * min(float64(w.base+queueTarget)/float64(took), 2)
	if w.base > longLink && queued < queueUnseen {
		// Only bytes that left together, beyond those that base was measured with, show spare capacity.
		fits = max(fits, float64(burst-w.baseBytes)*min(float64(queueTarget)/float64(max(queued, 1)), maxGrowth))
	}
	fitting := int(min(max(fits, minWindow), maxWindow))
	if queued > queueTarget {
		w.bytes = min(w.bytes, fitting)
	} else {
		w.bytes = max(w.bytes, fitting)
	}
	// On a fast link, half a second is more than it takes to keep the far side busy. This also takes
	// back what was allowed while a broker's slow first answers passed for a long link.
	if w.base <= longLink {
		w.bytes = int(min(float64(w.bytes), maxQueue+w.rate*max(w.base-queueUnseen, 0).Seconds()))
	}
}

// setRate takes in that so many bytes have crossed in so long.
func (w *window) setRate(bytes int, took time.Duration) {
	w.rate = max(float64(bytes)/max(took, time.Microsecond).Seconds(), slowestLink)
}

// step is the room that is worth a batch. On a long link, much of the window must stay in use.
func (w *window) step() int {
	if w.base > longLink {
		return w.bytes / 8
	}
	return w.bytes / 4
}

// likelyAnswer is when the answer to so many bytes is to be expected. Unlike crossing, it does not
// assume the worst of a link that has not been measured yet.
func (w *window) likelyAnswer(bytes int) time.Duration {
	if w.rate == unknownLink {
		return w.crossing(bytes / 10)
	}
	return w.base + w.crossing(bytes)
}

// crossing is how long so many bytes may take to cross. A slow link is not a dead one.
func (w *window) crossing(bytes int) time.Duration {
	return time.Duration(float64(bytes) / w.rate * float64(time.Second))
}
