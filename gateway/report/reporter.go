package report

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"

	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	// input stands where another bulletin has the name of its input.
	input = "report"
	// The first report waits this long, so that the inputs and sinks have opened.
	firstAfter = 15 * time.Second
	// A report has the newest few runs of each series. It has many if the one before it was not delivered,
	// and now and then in any case, since a report can be lost on the way too.
	fewRuns, manyRuns, manyEvery = 40, 4000, 36
	// A series of which nothing has been expected for this long was imported, and is no device's.
	endedAfter = 25 * time.Hour
)

// Reporter makes the reports of one sink.
type Reporter struct {
	Sink, Version string
	Spool         *spool.Spool
	Writer        *ingest.Writer
	Status        func() health.Status
	Recall        func(sink string) // tells a sink that some of its backlog is no longer owed
	Log           *slog.Logger
}

// Run makes a report at each interval, until ctx ends.
func (r *Reporter) Run(ctx context.Context, every time.Duration) {
	for n, pause := 0, min(every, firstAfter); plugins.Sleep(ctx, pause); n, pause = n+1, every {
		if err := r.replace(every, n%manyEvery == 0); err != nil {
			r.Log.Debug("no report was made", "sink", r.Sink, "error", err) // A spool in trouble has its own alarm.
		}
	}
}

// replace stores a new report, and gives up those that the sink is still owed.
func (r *Reporter) replace(every time.Duration, long bool) error {
	routes := r.Writer.Routes()
	// A report that the sink is told to keep back must get its turn before it is given up.
	sink := routes.Config.Sinks[r.Sink]
	keptBack := max(sink.Delay, sink.BundleWait[plugins.Report]).Std()
	if keptBack > 0 {
		keptBack += every
	}
	older, err := r.owed(routes.Config.Station.ID, keptBack)
	if err != nil {
		return err
	}
	runs := fewRuns
	if long || len(older) > 0 {
		runs = manyRuns
	}
	made, err := r.compose(routes, runs)
	if err != nil {
		return err
	}
	made.Every = int64(every / time.Second)
	body, _ := json.Marshal(made) // It is plain data, which always encodes.
	for ; len(body) > maxBytes; body, _ = json.Marshal(made) {
		made.Series = made.Series[:len(made.Series)*3/4]
	}
	now := time.Now()
	sealed := envelope.NewInputSealer(routes.Config, input).Seal(&plugins.Bulletin{Body: body, Observed: now}, now)
	kind := routes.Config.Kinds[plugins.Report]
	sealed.Kind, sealed.Type, sealed.Priority, sealed.Lifetime = plugins.Report, kind.Type, kind.Priority, kind.Lifetime.Std()
	var batch ingest.Batch
	batch.Add(&sealed, []string{r.Sink})
	if err := r.Writer.Commit(batch.Batch); err != nil || len(older) == 0 {
		return err
	}
	r.Spool.Settle(r.Sink, older, spool.GivenUp)
	r.Recall(r.Sink)
	return nil
}

// owed returns the gateway's own reports that have waited for the sink for at least so long.
// Those that it passes on for others are left alone.
func (r *Reporter) owed(station string, waited time.Duration) (items []spool.Item, err error) {
	var opener envelope.Opener
	search := spool.Search{
		From: math.MinInt64, To: math.MaxInt64, Owed: true,
		Kind: func(kind string) bool { return kind == plugins.Report }, Sink: func(sink string) bool { return sink == r.Sink },
	}
	err = r.Spool.Walk(search, func(it spool.Item, _ spool.Standing) error {
		s, err := opener.Open(it.Record())
		if s.Input == input && s.Station == station && r.Spool.Age()-it.Age() >= waited {
			items = append(items, it.Keep())
		}
		return err
	})
	return items, err
}

func (r *Reporter) compose(routes *ingest.Routes, runs int) (*Report, error) {
	// The backlog is read after the slots, so that no slot seems unconfirmed with nothing owed merely because it is new.
	now := time.Now()
	var all []Series
	var ids []gaps.ID
	err := r.Writer.Figures.Confirmations(now.Add(-Window), now.Add(ahead), r.Sink, func(m gaps.Map, confirmed func(slot int) bool) {
		if _, configured := routes.Config.Inputs[m.Input]; configured && routes.Takes(r.Sink, m.ID) {
			if s, ok := describe(routes.Config, m, confirmed, runs, now); ok {
				all, ids = append(all, s), append(ids, m.ID)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	status := r.Status()
	made := &Report{Made: now.Unix(), Version: r.Version, Verdict: status.Verdict()}
	var owed map[string]int64
	if i := slices.IndexFunc(status.Sinks, func(s health.SinkStatus) bool { return s.Name == r.Sink }); i >= 0 {
		owed = status.Sinks[i].ByKind
		made.Backlog = status.Sinks[i].Backlog - owed[plugins.Report]
	}
	for i := range all {
		s := &all[i]
		s.Ended = s.Ended || slices.ContainsFunc(status.Series, func(one gaps.Series) bool { return one.ID == ids[i] && one.Retired })
		if owed[s.Kind] == 0 { // What is unconfirmed was given up, or its confirmation was not saved.
			s.Slots = strings.ReplaceAll(s.Slots, string(Waiting), string(Sent))
		}
	}
	made.Series = all[:min(len(all), maxSeries)]

	_, scrub := routes.Config.Redacted()
	slices.SortStableFunc(status.Alarms, func(a, b health.Alarm) int { return cmp.Compare(a.Severity, b.Severity) }) // Critical sorts first.
	for _, a := range status.Alarms {
		made.Alarms = append(made.Alarms, Alarm{a.Source, scrub.Replace(a.ID), a.Severity, scrub.Replace(a.Problem)})
	}
	made.shorten()
	return made, nil
}

// describe returns the newest runs of a series, or false if it has no slot.
func describe(cfg *config.Config, m gaps.Map, confirmed func(slot int) bool, runs int, now time.Time) (Series, bool) {
	stateOf := func(slot int) byte {
		switch letter := m.Slots[slot]; {
		case letter == gaps.Unexpected:
			return Idle
		case letter != gaps.Live && letter != gaps.Backfilled:
			return Lacking
		case confirmed(slot):
			return Sent
		}
		return Waiting
	}
	end := len(strings.TrimRight(m.Slots, string(gaps.Unexpected)))
	begin := len(m.Slots) - len(strings.TrimLeft(m.Slots, string(gaps.Unexpected)))
	var texts []string
	first := end
	for first > begin && len(texts) < runs {
		last := first - 1
		for first > begin && stateOf(first-1) == stateOf(last) {
			first--
		}
		texts = append(texts, fmt.Sprintf("%d%c", last-first+1, stateOf(last)))
	}
	slices.Reverse(texts)
	timeOf := func(slot int) int64 { return m.From.Unix() + int64(slot)*m.Interval }
	s := Series{
		Kind: m.Kind, Types: []string{cfg.Kinds[m.Kind].Type}, Interval: m.Interval, From: timeOf(first), Slots: strings.Join(texts, ""),
		Device: envelope.Text(cmp.Or(m.Device, cfg.Inputs[m.Input].Aux["device"], cfg.Envelope.Aux["device"])),
		Ended:  now.Sub(time.Unix(timeOf(end)+m.Interval, 0)) > endedAfter,
	}
	if bufr := cfg.Kinds[m.Kind].BUFRType; bufr != "" {
		s.Types = append(s.Types, bufr)
	}
	if m.Station != cfg.Station.ID {
		s.Station = m.Station
	}
	return s, end > 0 && s.From >= 0
}
