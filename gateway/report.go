package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	sampleEvery    = time.Minute
	historyTime    = 24 * time.Hour
	readerPatience = time.Hour
	lowDays        = 3 // of room, below which there is an alarm
)

// Status reads nothing from the disk but, for each sink, the index of one segment.
func (g *Gateway) Status() Status {
	cfg, now := g.Config(), time.Now()
	status := Status{Station: cfg.Station.ID, Now: now, Started: now.Add(-time.Since(g.started)), Inputs: []InputStatus{}}
	inputs, _ := g.parts()
	for _, in := range inputs {
		status.Inputs = append(status.Inputs, in.status())
	}
	status.Sinks, status.Spool = g.inspect()
	for i := range status.Sinks {
		if sink := &status.Sinks[i]; sink.Backlog > 0 {
			sink.Oldest = now.Add(-g.spool.Waited(sink.Name))
		}
	}
	status.Series = slices.DeleteFunc(g.ledger.Series(), func(s gaps.Series) bool {
		_, configured := cfg.Inputs[s.Input]
		return !configured
	})
	status.Alarms = g.alarms.list()
	status.Healthy = len(status.Alarms) == 0
	return status
}

// inspect returns the state of the sinks and the spool, and brings the alarms that follow from it up to date.
func (g *Gateway) inspect() ([]SinkStatus, SpoolStatus) {
	cfg, usage := g.Config(), g.spool.Usage()
	sp := SpoolStatus{
		Dir: string(cfg.Spool.Dir), Stored: usage.Records, Bytes: usage.Bytes, Room: usage.Room,
		Dropped: usage.Dropped, Damaged: usage.Lost, Discarded: usage.Discarded, Full: g.alarms.of("spool").standing("full"),
	}
	if usage.Rate > 0 {
		sp.DaysLeft = float64(usage.Room) / usage.Rate / (24 * time.Hour).Seconds()
	}
	sinks := map[string]SinkStatus{}
	for name, sink := range cfg.Sinks {
		sinks[name] = SinkStatus{Name: name, Type: sink.Type, FallbackFor: sink.FallbackFor, ByKind: map[string]int64{}}
	}
	_, routes := g.parts()
	for _, r := range routes {
		if status, ok := sinks[r.name]; ok {
			sinks[r.name] = r.status(status)
			r.reviewReader()
		}
	}
	for q, n := range g.spool.Backlog() {
		status, ok := sinks[q.Sink]
		if q.Sink == spool.Held {
			sp.Held += n
			continue
		}
		if !ok {
			status = SinkStatus{Name: q.Sink, Removed: true, ByKind: map[string]int64{}}
		}
		status.Backlog, status.ByKind[q.Kind] = status.Backlog+n, n
		sinks[q.Sink] = status
	}
	list := byName(sinks)
	g.reviewSpool(sp, list)
	g.alarms.of("clock").set(envelope.ClockIsUnset(time.Now()), "unset", "the PC's clock says "+time.Now().UTC().Format(time.DateOnly),
		"set it, or mend NTP; bulletins keep their own times and their order, and carry aux.clock")
	return list, sp
}

func (g *Gateway) reviewSpool(sp SpoolStatus, sinks []SinkStatus) {
	g.disk.review()
	to := g.alarms.of("spool")
	to.set(sp.Held > 0, "held", counted(sp.Held, "bulletin")+" held",
		"`stationgate list --held` gives the reasons; then `resend --held` or `drop --held`")
	to.set(sp.DaysLeft > 0 && sp.DaysLeft < lowDays && !sp.Full, "low",
		fmt.Sprintf("there is room for %.1f days of outage (%s)", sp.DaysLeft, plugins.Size(sp.Room)), "free disk space, or raise the quota")

	damaged := g.spool.Damaged()
	loss := "no loss could be counted, though the end of a file may have gone with its own record"
	if sp.Damaged > 0 {
		loss = "at least " + counted(sp.Damaged, "undelivered bulletin") + " could not be"
	}
	to.set(len(damaged) > 0, "damaged",
		fmt.Sprintf("damaged and set aside: %s; what could be read was salvaged, and %s", strings.Join(damaged[:min(len(damaged), 5)], ", "), loss),
		"check the disk; deleting the files in the spool's damaged folder ends this alarm")

	var removed []string
	for _, sink := range sinks {
		if sink.Removed {
			removed = append(removed, fmt.Sprintf("sink %s is no longer in the config, and is still owed %s", sink.Name, counted(sink.Backlog, "bulletin")))
		}
	}
	to.set(len(removed) > 0, "removed", strings.Join(removed, "; "),
		"put it back, hand its backlog on with `stationgate resend --sink OLD --via NEW`, or `stationgate drop --sink OLD`")

	g.mu.Lock()
	more, moreDiscarded := sp.Dropped > g.dropped, sp.Discarded > g.discarded
	g.dropped, g.discarded = max(g.dropped, sp.Dropped), max(g.discarded, sp.Discarded)
	g.mu.Unlock()
	if moreDiscarded {
		to.notice("discarded", counted(sp.Discarded, "damaged bulletin")+" deleted so far, to make room for new ones",
			"`stationgate list --held` shows what is wrong with the rest; mend the device that sends them")
	}
	if more {
		to.notice("dropped", counted(sp.Dropped, "undelivered bulletin")+` deleted so far, under when_full = "drop-oldest"`, "restore the link, or free disk space")
	}
}

func (r *route) counts() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally
}

// reviewReader notices that a pull sink's program has gone, which no failure would show.
func (r *route) reviewReader() {
	if r.traits.Pulled {
		idle := min(r.gateway.spool.Waited(r.name)-r.config.Delay.Std(), time.Since(r.counts().last))
		r.reporter.set(idle > readerPatience, "unread", "bulletins wait, and none has been acknowledged for an hour", "start the program that fetches them")
	}
}

// status adds what the route knows.
func (r *route) status(s SinkStatus) SinkStatus {
	t := r.counts()
	s.InFlight, s.Delivered, s.Held, s.Last, s.Latency = t.inFlight, t.delivered, t.held, t.last, t.latency.Seconds()
	s.Counters = r.reporter.counts()
	for _, ep := range r.endpoints {
		up := ep.link.Load() != nil && !r.reporter.standing(ep.alarm)
		s.Up, s.Endpoints = s.Up || up, append(s.Endpoints, EndpointStatus{ep.name, up, ep.delivered.Load()})
	}
	return s
}

// keepHistory takes samples until ctx ends. That also gets the spool's alarms logged when nobody asks.
func (g *Gateway) keepHistory(ctx context.Context) {
	for g.sample(); sleep(ctx, sampleEvery); {
		g.sample()
	}
}

func (g *Gateway) sample() {
	sinks, _ := g.inspect()
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, sink := range sinks {
		sample := Sample{Time: now, Sink: sink.Name, Backlog: sink.Backlog}
		if r := g.routes[sink.Name]; r != nil {
			r.mu.Lock()
			sample.Delivered, sample.Latency = r.tally.sampled, r.tally.waited/float64(max(r.tally.sampled, 1))
			r.tally.sampled, r.tally.waited = 0, 0
			r.mu.Unlock()
		}
		g.history = append(g.history, sample)
	}
	for len(g.history) > 0 && now.Sub(g.history[0].Time) > historyTime {
		g.history = g.history[1:]
	}
}

// History returns a sample for each sink and minute, of the last day that the daemon has run.
func (g *Gateway) History() []Sample {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.history)
}

// counted gives "1 bulletin" or "2 bulletins".
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
