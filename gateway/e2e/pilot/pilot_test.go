//go:build bench

package pilot

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/centre"
	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

var (
	gateways  = flag.Int("gateways", 253, "gateway processes, each with one station at first")
	provinces = flag.Int("provinces", 12, "provinces, from 2 to 12")
	stations  = flag.Int("stations", 2500, "stations whose traffic the same gateways carry in the last minute")
	delay     = flag.Duration("delay", 20*time.Millisecond, "added each way, between station and province, and again between province and centre")
	kinds     = flag.String("kinds", "surface-minute,radiation-minute,status,surface-hourly,radiation-hourly", "what every station sends")
	timed     = flag.Bool("timed", true, "go on to the timed minutes after the repair run")
)

// reportEvery is how often the gateways report during the repair run.
const reportEvery = 5 * time.Second

var codes = strings.Fields("BCWH BEPK BETJ BESZ BCSY BCSH BENJ BEHZ BEHF BECS BCGZ BCCD")

func TestMain(m *testing.M) { rig.Main(m) }

type pilot struct {
	t *testing.T
	rig.Network
	gateways []*gateway
	cutLink  *rig.Link // between the first province and the centre
	ledger   rig.Ledger
}

type gateway struct {
	province string
	stations []string // its own first
	line     *rig.Pty
	bare     *bareClient // with -bare
	daemon   *rig.Daemon // otherwise
	config   string      // the daemon's, without reports
}

// prepare returns what sends the bulletins.
func (g *gateway) prepare(bulletins []plugins.Bulletin) (send func() error) {
	if g.bare != nil {
		return g.bare.prepare(bulletins)
	}
	var frames []byte
	for _, b := range bulletins {
		frames = append(append(frames, b.Body...), "\r\n"...)
	}
	return func() error {
		deadlineErr := g.line.Device.SetWriteDeadline(time.Now().Add(rig.Patience))
		_, err := g.line.Device.Write(frames)
		return errors.Join(deadlineErr, err)
	}
}

func TestPilot(t *testing.T) {
	if *provinces < 2 || *provinces > min(len(codes), *gateways) || *stations < *gateways {
		t.Fatal("it takes 2 to 12 provinces, no fewer gateways than provinces, and no fewer stations than gateways")
	}
	p := &pilot{t: t}
	p.build()
	fmt.Printf("%d gateways in %d provinces, sending %s; %v added each way on each of the two hops\n", *gateways, *provinces, *kinds, *delay)

	if !*bare {
		p.repair()
	}
	if !*timed {
		return
	}
	p.Vhost(t, rig.National).Track(&p.ledger)
	finish := p.audit(1)
	p.minute(1)
	time.Sleep(20 * time.Second)
	p.cutLink.Set(rig.Conditions{Refuse: true})
	p.cutLink.Reset()
	p.minute(1)
	time.Sleep(20 * time.Second)
	p.cutLink.Set(rig.Conditions{Delay: *delay})
	p.minute(1)
	report := finish()
	p.print(fmt.Sprintf("%d stations for three minutes, with %s cut off for the second", *gateways, codes[0]), report)

	var sum, count, longest float64
	for _, row := range report.Provinces {
		switch {
		case row.EndToEnd == nil:
		case row.Province == codes[0]:
			fmt.Printf("  %s, cut off for 60 s: longest %.3f s\n", row.Province, row.EndToEnd.Max)
		default:
			sum, count, longest = sum+row.EndToEnd.Mean*float64(row.Received), count+float64(row.Received), max(longest, row.EndToEnd.Max)
		}
	}
	verdict := map[bool]string{true: "met", false: "MISSED"}
	fmt.Printf("  outside the cut: mean %.3f s (goal under 0.5 s: %s), longest %.3f s (goal within 1 s: %s)\n",
		sum/count, verdict[sum/count < 0.5], longest, verdict[longest <= 1])

	finish = p.audit(*stations)
	p.minute(*stations)
	p.print(fmt.Sprintf("%d stations for one minute", *stations), finish())
}

// list returns the station list, with up to each stations for every gateway.
func (p *pilot) list(each int) string {
	var list strings.Builder
	list.WriteString("station,province,gateway\n")
	for _, g := range p.gateways {
		for _, id := range g.stations[:min(each, len(g.stations))] {
			fmt.Fprintf(&list, "%s,%s,%s\n", id, g.province, g.stations[0])
		}
	}
	return list.String()
}

func (p *pilot) build() {
	t := p.t
	for i := range *stations {
		if i < *gateways {
			p.gateways = append(p.gateways, &gateway{province: codes[i%*provinces], line: rig.NewPty(t)})
		}
		g := p.gateways[i%*gateways]
		g.stations = append(g.stations, fmt.Sprint(50000+i))
	}
	p.Rabbit = rig.StartRabbit(t, rig.RabbitOptions{Plugins: []string{rig.Shovel}})
	link := func() *rig.Link {
		l := rig.NewLink(t, p.Rabbit.Addr)
		l.Set(rig.Conditions{Delay: *delay})
		return l
	}
	toProvince, toCentre := link(), link()
	p.cutLink = link()

	// The first province gets a way to the centre that can be cut on its own.
	cut := filepath.Join("network", codes[0]+".json")
	for _, file := range p.Generate(t, p.list(*stations), "amqp://"+toCentre.Addr+"/"+rig.National) {
		if file != cut {
			p.Import(t, file)
		}
	}
	p.Generate(t, p.list(*stations), "amqp://"+p.cutLink.Addr+"/"+rig.National)
	p.Import(t, cut)

	var daemons []*rig.Daemon
	for _, g := range p.gateways {
		if *bare {
			g.bare = p.dialBare(g, toProvince.Addr)
			continue
		}
		g.config = g.line.Input("aws") + p.Gateway(g.stations[0], g.province, toProvince.Addr, g.stations[1:]...)
		g.daemon = rig.NewDaemon(t, fmt.Sprintf("%sreport = %q\n", g.config, reportEvery)).Start()
		daemons = append(daemons, g.daemon)
	}
	for _, d := range daemons {
		d.WaitUp()
	}
	rig.Eventually(t, "the shovels", func() bool { return p.Shovels(t) == 2**provinces })
}

// minute waits for the top of the next minute, and then puts its frames on every line at once.
func (p *pilot) minute(each int) {
	top := time.Now().Add(time.Second).Truncate(time.Minute).Add(time.Minute)
	var lines sync.WaitGroup
	for _, g := range p.gateways {
		var bulletins []plugins.Bulletin
		for kind := range strings.SplitSeq(*kinds, ",") {
			for _, id := range g.stations[:min(each, len(g.stations))] {
				if station := (simulator.Station{ID: id}); station.Due(kind, top) {
					frame := station.Frame(kind, top)
					p.ledger.Expect(id+" "+kind, frame)
					bulletins = append(bulletins, plugins.Bulletin{Body: frame, Kind: kind, Station: id, Observed: top})
				}
			}
		}
		send := g.prepare(bulletins)
		lines.Go(func() {
			time.Sleep(time.Until(top))
			if err := send(); err != nil {
				p.t.Error(err)
			}
		})
	}
	lines.Wait()
}

// audit starts "centre audit". What it returns waits until Q.OBS.BABJ.CIMISS has had every bulletin
// intact, and then ends the audit.
func (p *pilot) audit(each int) (finish func() centre.Report) {
	t := p.t
	// It must not be listening across a minute in which nothing is sent.
	if left := time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)); left < 5*time.Second {
		time.Sleep(left + 100*time.Millisecond)
	}
	list := filepath.Join(t.TempDir(), "stations.csv")
	rig.Must(t, os.WriteFile(list, []byte(p.list(each)), 0o600))
	end := p.Audit(t, "--url", p.URL(rig.National), "--list", list, "--expect", *kinds)
	return func() (report centre.Report) {
		time.Sleep(5 * time.Second) // checking the ledger would take the CPU from what is being timed
		p.ledger.Settle(t)
		time.Sleep(time.Second)
		end(&report)
		return report
	}
}

func (p *pilot) print(title string, report centre.Report) {
	all := report.Total
	if all.Rate == nil || all.EndToEnd == nil {
		p.t.Fatalf("the audit saw nothing: %+v", all)
	}
	fmt.Printf("%s\n  arrived %d of %d (%v%%), %d repeats, %d out of order\n", title, all.Arrived, all.Expected, *all.Rate, all.Repeats, all.OutOfOrder)
	for _, stage := range []struct {
		name string
		*centre.Spread
	}{{"observation to send", all.ObservationToSend}, {"spool", all.Spool}, {"transit", all.Transit}, {"end to end", all.EndToEnd}} {
		fmt.Printf("  %-19s  mean %.3f s, median %.3f, 90%% %.3f, 99%% %.3f, longest %.3f\n", stage.name, stage.Mean, stage.P50, stage.P90, stage.P99, stage.Max)
	}
	if all.Arrived != all.Expected || all.OutOfOrder > 0 {
		p.t.Errorf("not everything arrived, in order; silent: %v", report.Silent)
	}
}
