package health

import (
	"context"
	"time"
)

// stallingHolds is how many bulletins in a row a sink must hold to count as stalled. Fewer may be bad ones among good.
const stallingHolds = 3

// holds is a sink's counts as they were when it was last looked at, and how many it had then held since its last delivery.
type holds struct {
	delivered, held, inRow int64
}

// at returns the holds of a sink that has reached these counts. If it has both delivered and held
// meanwhile, the order is not known, and the delivery is taken to be the later.
func (was holds) at(sink SinkStatus) holds {
	if sink.Delivered > was.delivered {
		return holds{sink.Delivered, sink.Held, 0}
	}
	return holds{sink.Delivered, sink.Held, was.inRow + max(0, sink.Held-was.held)}
}

// holdsAll returns the condition that a sink answers for its bulletins, and yet none arrives.
func (h *Health) holdsAll(sink SinkStatus, now time.Time) condition {
	source := "sink " + sink.Name
	n := h.Of(source).snapshot().holds.at(sink).inRow
	return condition{
		Alarm: Alarm{
			Source: source, ID: "all-held", Severity: Critical, Since: now,
			Problem: "nothing is delivered: its last " + Counted(n, "bulletin") + " had to be held",
			Advice:  "`stationgate list --held` gives the reasons; mend the cause, and run `stationgate resend --held`. The next delivery ends this alarm",
		},
		// A fallback may never be given another bulletin, so nothing would end its alarm.
		holds: sink.FallbackFor == "" && !sink.Removed && (n >= stallingHolds || n > 0 && sink.Last.IsZero()),
	}
}

// followHolds looks at the sinks whenever bulletins are stored, until ctx ends. That is before a sink can
// answer for them, so what it delivered earlier is not mixed up with what it holds of these.
func (h *Health) followHolds(ctx context.Context) {
	for {
		stored := h.spool.Changed()
		h.countHolds()
		select {
		case <-stored:
		case <-ctx.Done():
			return
		}
	}
}

// countHolds brings each sink's holds up to date, and has them saved when they begin or cease to stall it.
func (h *Health) countHolds() {
	h.counting.Lock()
	defer h.counting.Unlock()
	for _, sink := range h.parts.Sinks() {
		r := h.Of("sink " + sink.Name)
		r.mu.Lock()
		was, now := r.holds, r.holds.at(sink)
		r.holds = now
		r.mu.Unlock()
		if (was.inRow >= stallingHolds) != (now.inRow >= stallingHolds) {
			h.signal()
		}
	}
}
