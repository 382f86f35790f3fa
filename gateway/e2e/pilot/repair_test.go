//go:build bench

package pilot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/network"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// The rounds of the repair run. Each replays so many past minutes on every line, at once.
const (
	beforeDowntime = iota
	purged
	whileCut
	afterCut
	rounds
	minutesPerRound = 3
)

// repairRun loses bulletins on the way, and keeps its own count of what the devices had.
type repairRun struct {
	*pilot
	receiver *rig.Daemon
	first    time.Time
	frames   map[string][]byte // that a device gave, by the pattern of its file in the archive
	arrivals *rig.Inbox        // a copy of each that has reached the national broker
}

// neverObserved reports whether a gateway's device lacks a minute: one among those purged, or two after them.
func neverObserved(gateway, minute int) bool {
	return gateway%5 == 1 && minute == 4 || gateway%7 == 0 && (minute == 6 || minute == 7)
}

// repair purges the national queue while the receiver is down, and cuts the first province off. The receiver
// must tell what was lost from what was never observed, and get the first back.
func (p *pilot) repair() {
	t, national, start := p.t, p.Vhost(p.t, rig.National), time.Now()
	r := &repairRun{pilot: p, first: start.UTC().Truncate(time.Minute).Add(-rounds * minutesPerRound * time.Minute), frames: map[string][]byte{}}
	national.Declare(rig.Exchange, "pilot.arrivals", "R.OBS.*.*.*.A.#", nil)
	r.arrivals = national.Collect("pilot.arrivals")
	purge := func() {
		national.Do(func(ch *amqp.Channel) error { _, err := ch.QueuePurge(rig.Queue, false); return err })
	}
	everywhere := func(*gateway) bool { return true }
	outsideTheCut := func(g *gateway) bool { return g.province != codes[0] }

	// At first it does not repair, so that its account of the losses can be checked.
	r.receiver = r.Receiver(t, rig.National, "repair = true", "repair = false", p.cutLink.Addr, p.Rabbit.Addr)
	r.receiver.WriteFile("stations.csv", []byte(p.list(1)))
	r.receiver.Start().WaitUp()
	r.replay(beforeDowntime)
	r.awaitArchive("the first minutes", everywhere)
	r.receiver.Stop()

	r.replay(purged)
	r.arrivals.Wait(len(r.frames))
	p.cutLink.Set(rig.Conditions{Refuse: true})
	p.cutLink.Reset()
	time.Sleep(time.Second) // so that the purge takes the last report from behind the cut too
	purge()
	r.replay(whileCut)
	r.receiver.Start()
	lost := r.awaitReport(whileCut, outsideTheCut, true)

	r.receiver.WriteConfig(string(bytes.Replace(r.read(r.receiver.Config), []byte("repair = false"), []byte("repair = true"), 1)))
	r.receiver.MustRun("reload")
	repairing := time.Now()
	r.awaitArchive("the provinces that are not cut off to be repaired", outsideTheCut)
	p.cutLink.Set(rig.Conditions{Delay: *delay})
	r.replay(afterCut)
	r.awaitArchive("the archive to be whole", everywhere)
	took := time.Since(repairing)
	whole := r.awaitReport(afterCut, everywhere, false)
	if files, _ := filepath.Glob(r.receiver.Path("archive/*/*/*/*/*")); len(files) != len(r.frames) {
		t.Errorf("the archive has %d files, and the devices gave %d bulletins", len(files), len(r.frames))
	}
	fmt.Printf("A receiver's queue purged, and %s cut off (%.0f s in all)\n", codes[0], time.Since(start).Seconds())
	fmt.Printf("  outside the cut, before repair: %d slots lost on the way, %d never observed\n", lost.Lost, lost.NeverObserved)
	fmt.Printf("  after %.0f s of repair: %d of %d slots in the archive, once each, and %d never observed; the report equals the test's count\n",
		took.Seconds(), whole.Arrived, whole.Expected, whole.NeverObserved)

	// The timed minutes are without reports and without the receiver, and start from an empty queue.
	r.receiver.Stop()
	national.DeleteQueue("pilot.arrivals")
	for _, g := range p.gateways {
		g.daemon.WriteConfig(g.config)
		g.daemon.Signal(syscall.SIGHUP)
	}
	rig.Eventually(t, "the reports to end", func() bool {
		purge()
		time.Sleep(reportEvery + time.Second)
		return national.Depth(rig.Queue) == 0
	})
}

func (r *repairRun) read(file string) []byte {
	content, err := os.ReadFile(file)
	rig.Must(r.t, err)
	return content
}

func (r *repairRun) timeOf(minute int) time.Time {
	return r.first.Add(time.Duration(minute) * time.Minute)
}

// path returns the pattern of a bulletin's file in the archive.
func (r *repairRun) path(g *gateway, minute int) string {
	return filepath.Join("archive", g.province, g.stations[0], r.timeOf(minute).Format("2006/01/*_20060102150405_*"))
}

func (r *repairRun) replay(round int) {
	for i, g := range r.gateways {
		for minute := round * minutesPerRound; minute < (round+1)*minutesPerRound; minute++ {
			if !neverObserved(i, minute) {
				frame := simulator.Station{ID: g.stations[0]}.Frame(plugins.SurfaceMinute, r.timeOf(minute))
				r.frames[r.path(g, minute)] = frame
				g.line.WriteLine(frame)
			}
		}
	}
}

// awaitArchive waits until the archive has, byte for byte, every frame that the chosen gateways' devices have given.
func (r *repairRun) awaitArchive(what string, chosen func(*gateway) bool) {
	for _, g := range r.gateways {
		for minute := range rounds * minutesPerRound {
			if frame, given := r.frames[r.path(g, minute)]; given && chosen(g) {
				var files []string
				rig.Eventually(r.t, what, func() bool { files, _ = filepath.Glob(r.receiver.Path(r.path(g, minute))); return len(files) > 0 })
				if len(files) != 1 || !bytes.Equal(r.read(files[0]), frame) {
					r.t.Fatalf("%v is not the one frame that the device gave", files)
				}
			}
		}
	}
}

// awaitReport waits until the receiver's report gives each slot of the chosen gateways, up to the end of a round, the
// cause that the test knows. It returns their sum.
func (r *repairRun) awaitReport(round int, chosen func(*gateway) bool, purgedAreLost bool) (sum network.Counts) {
	// The report is of a day, so it is asked for in a zone where it is about noon.
	zone := fmt.Sprintf("%+03d:00", 12-r.first.Hour())
	var difference string
	defer func() {
		if difference != "" {
			r.t.Log(difference)
		}
	}()
	rig.Eventually(r.t, "the report to equal the test's count", func() bool {
		time.Sleep(time.Second)
		var report network.Report
		rig.Must(r.t, json.Unmarshal([]byte(r.receiver.MustRun("report", "--json", "--timezone", zone)), &report))
		sum, difference = network.Counts{}, ""
		for i, g := range r.gateways {
			at := slices.IndexFunc(report.Series, func(s network.SeriesRow) bool { return s.ID == g.stations[0] })
			if at < 0 {
				difference = "the report lacks " + g.stations[0]
				return false
			}
			got := report.Series[at]
			if !chosen(g) {
				// Nothing is known of a station that is cut off, so nothing may be claimed.
				if got.Lost+got.NeverObserved > 0 || got.Arrived != minutesPerRound {
					difference = fmt.Sprintf("%s is cut off, and has %+v", g.stations[0], got)
				}
				continue
			}
			want, causes := r.count(i, round, purgedAreLost)
			if figures(got.Counts) != figures(want) || !slices.Equal(r.causesIn(got.Missing, len(causes)), causes) {
				difference = fmt.Sprintf("%s has %+v; want %v and %q", g.stations[0], got, figures(want), causes)
			}
			sum.Expected, sum.Arrived = sum.Expected+want.Expected, sum.Arrived+want.Arrived
			sum.Lost, sum.NeverObserved = sum.Lost+want.Lost, sum.NeverObserved+want.NeverObserved
		}
		if difference == "" && !purgedAreLost && figures(report.Total.Counts) != figures(sum) {
			difference = fmt.Sprintf("the total is %+v; want %v", report.Total, figures(sum))
		}
		return difference == ""
	})
	return sum
}

func figures(c network.Counts) [6]int64 {
	return [...]int64{c.Expected, c.Arrived, c.NeverObserved, c.Lost, c.Waiting, c.Unknown}
}

// count returns what the report should say of a gateway's minutes, and why each is missing, if it is.
func (r *repairRun) count(gateway, round int, purgedAreLost bool) (counts network.Counts, causes []string) {
	causes = make([]string, (round+1)*minutesPerRound)
	for minute := range causes {
		switch counts.Expected++; {
		case neverObserved(gateway, minute):
			counts.NeverObserved, causes[minute] = counts.NeverObserved+1, network.NeverObserved
		case purgedAreLost && minute/minutesPerRound == purged:
			counts.Lost, causes[minute] = counts.Lost+1, network.Lost
		default:
			counts.Arrived++
		}
	}
	return counts, causes
}

func (r *repairRun) causesIn(missing []network.Range, minutes int) []string {
	causes := make([]string, minutes)
	for minute := range causes {
		for _, gap := range missing {
			if at := r.timeOf(minute); !at.Before(gap.From) && !at.After(gap.To) {
				causes[minute] = gap.Cause
			}
		}
	}
	return causes
}
