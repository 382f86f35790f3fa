//go:build servers && bench

package page

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/envelope"
	"stationgate/gateway/network"
	"stationgate/gateway/report"
	"stationgate/plugins"
	"stationgate/spool"
)

var (
	benchStations = flag.Int("stations", 5000, "how many stations the receiver has")
	benchMinutes  = flag.Int("minutes", 25, "how many minutes of their bulletins it takes from a queue, after a month of history")
)

// models is how many different histories there are. Every station has a copy of one.
const models = 10

var benchSeries = []report.Series{
	{Kind: plugins.SurfaceMinute, Types: []string{minuteType}, Interval: 60},
	{Kind: plugins.RadiationMinute, Types: []string{"D.0001.0006.R001"}, Interval: 60},
	{Kind: plugins.Status, Types: []string{"STATUS"}, Interval: 60},
	{Kind: plugins.SurfaceHourly, Types: []string{"A.0001.0044.R001"}, Interval: 3600},
	{Kind: plugins.RadiationHourly, Types: []string{"D.0001.0007.R001"}, Interval: 3600},
}

// modelHistory runs a ledger through the month before end. Each station has an outage of its link about once a
// day, after which its bulletins come late, and never observes one minute in 500.
func modelHistory(t *testing.T, end time.Time) (store *network.Memory, reports [models][]report.Series) {
	store = network.NewMemory()
	synctest.Test(t, func(t *testing.T) {
		start, random := end.Add(-30*24*time.Hour).Truncate(time.Hour), rand.New(rand.NewPCG(1, 1))
		time.Sleep(time.Until(start))
		ledger, err := network.Open(store, func() time.Duration { return 0 })
		rig.Must(t, err)
		var waiting [models][]envelope.Sealed
		var outage, run [models]int
		var slots [models]string
		for at := start; at.Before(end); at = at.Add(time.Minute) {
			time.Sleep(time.Until(at.Add(3 * time.Second)))
			for m := range models {
				observed := random.IntN(500) > 0 || run[m] == 0
				if run[m]++; !observed {
					slots[m], run[m] = fmt.Sprintf("%s%dS1N", slots[m], run[m]-1), 0
				}
				for _, s := range benchSeries {
					if at.Unix()%s.Interval == 0 && (observed || s.Interval > 60) {
						waiting[m] = append(waiting[m], arrival(rig.Province, fmt.Sprint("model", m), s.Kind, s.Types[0], at))
					}
				}
				if outage[m]--; random.IntN(1440) == 0 {
					outage[m] = random.IntN(90)
				}
				if outage[m] <= 0 {
					rig.Must(t, ledger.Record("stations", waiting[m], store.Set))
					waiting[m] = nil
				}
			}
		}
		for m := range models {
			for _, s := range benchSeries {
				if s.From, s.Slots = start.Unix(), slots[m]; s.Interval > 60 {
					s.Slots = "720S"
				}
				reports[m] = append(reports[m], s)
			}
			told := reportFrom(rig.Province, fmt.Sprint("model", m), report.Report{Version: "1.0", Series: reports[m]})
			rig.Must(t, ledger.Record("stations", append(waiting[m], told), store.Set))
		}
		// So many repeats make it fold its journal.
		repeat := arrival(rig.Province, "none", plugins.Other, "OTHER", end)
		rig.Must(t, ledger.Record("stations", slices.Repeat([]envelope.Sealed{repeat}, 20_000), store.Set))
	})
	return store, reports
}

// copyHistory gives each station its model's keys, which end in the station's id.
func copyHistory(t *testing.T, store *network.Memory, dir string) {
	sp, err := spool.Open(dir, spool.Limits{Keep: time.Hour})
	rig.Must(t, err)
	changes := map[string][]byte{}
	err = store.Scan("", func(key string, value []byte) error {
		prefix, model, isStation := strings.Cut(key, "model")
		if !isStation {
			changes[key] = value
			return nil
		}
		for n := int(model[0] - '0'); n < *benchStations; n += models {
			changes[prefix+fmt.Sprint(10000+n)] = value
		}
		if model != fmt.Sprint(models-1) {
			return nil
		}
		defer clear(changes)
		return sp.Scope("").Set(changes)
	})
	rig.Must(t, errors.Join(err, sp.Scope("").Set(changes), sp.Close()))
}

// publishMinute sends a minute's bulletins of every station, and the reports of a tenth of them.
func publishMinute(v *rig.Vhost, at time.Time, reports [models][]report.Series) {
	v.Do(func(ch *amqp.Channel) error {
		var last *amqp.DeferredConfirmation
		err, body := ch.Confirm(false), station.Frame(plugins.SurfaceMinute, at)
		publish := func(n int, typ string, body []byte) {
			e := rig.NewEnvelope(rig.Province, fmt.Sprint(10000+n), at, body)
			if e["Type"] = typ; err == nil {
				last, err = ch.PublishWithDeferredConfirm(rig.Exchange, e.Key(), false, false, amqp.Publishing{Headers: e.Table(), Body: body})
			}
		}
		for n := range *benchStations {
			for _, s := range benchSeries[:3] {
				publish(n, s.Types[0], body)
			}
			if n%10 == at.Minute()%10 {
				publish(n, "CTL_REPORT", reportFrom("", "", report.Report{Version: "1.0", Series: reports[n%models]}).Body)
			}
		}
		if err == nil && !last.Wait() {
			err = errors.New("the broker did not take a message")
		}
		return err
	})
}

// TestANetworkWithAMonthOfHistory measures a receiver's memory, and how soon its page and its reports come.
func TestANetworkWithAMonthOfHistory(t *testing.T) {
	v := rig.StartRabbit(t, rig.RabbitOptions{}).NewVhost(t)
	d, page := open(t, rig.NoStation+rig.AMQPInput("stations", v.URL())+outbox)
	d.Stop()
	rig.Must(t, os.RemoveAll(d.Path("spool")))
	end := thisMinute().Add(-time.Duration(*benchMinutes) * time.Minute)
	store, reports := modelHistory(t, end)
	copyHistory(t, store, d.Path("spool"))
	state, err := os.Stat(d.Path("spool/state.db"))
	rig.Must(t, err)

	for minute := range *benchMinutes {
		publishMinute(v, end.Add(time.Duration(minute)*time.Minute), reports)
	}
	sent := int64(v.Depth(rig.Queue))
	timed := func(f func()) time.Duration {
		began := time.Now()
		f()
		return time.Since(began).Round(time.Millisecond)
	}
	started := timed(func() { d.Start() })
	for done := int64(0); done < sent; time.Sleep(time.Second) {
		done = d.WaitStatus("progress", func(s rig.Status) bool { return s.Sink("outbox").Delivered > done }).Sink("outbox").Delivered
	}
	peak := func() int { return d.ProcValue(t, "status", "VmHWM") >> 10 }
	t.Logf("%d stations: state.db is %d MiB, the start took %v, and the peak is %d MiB after %d bulletins", *benchStations, state.Size()>>20, started, peak(), sent)

	var opened []float64
	for range 7 {
		page.load("?lang=en")
		page.holds(`document.querySelector("tr.station")`)
		took, err := chromedp.Run(page.ctx, chromedp.Evaluate[float64](`performance.getEntriesByName("stations shown")[0].startTime`))
		rig.Must(t, err)
		opened = append(opened, took)
	}
	t.Logf("the page shows its stations after %.0f ms, the median of %.0f", slices.Sorted(slices.Values(opened))[len(opened)/2], opened)
	page.do(chromedp.Navigate("about:blank"))
	month := end.Add(-15 * 24 * time.Hour).UTC().Format("2006-01")
	for _, args := range [][]string{{"status"}, {"report", "yesterday"}, {"report", month}} {
		t.Logf("%s took %v; the peak is %d MiB", args, timed(func() { d.Run(args...) }), peak())
	}
	t.Log("\n" + d.MustRun("report", month, "--by", "kind"))
}
