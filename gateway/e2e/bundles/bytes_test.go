//go:build servers

package bundles

import (
	"fmt"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// A comparison is a station with two sinks behind links that are down. One sink sends bundles.
type comparison struct {
	*rig.Daemon
	singly, bundles *rig.Link
	ledger          rig.Ledger // of the bundles
}

func newComparison(t *testing.T, format string) *comparison {
	v := newVhost(t, rig.SharedRabbit(t))
	c := &comparison{singly: rig.NewLink(t, v.Rabbit.Addr), bundles: rig.NewLink(t, v.Rabbit.Addr)}
	c.singly.Set(rig.Conditions{Refuse: true})
	c.bundles.Set(rig.Conditions{Refuse: true})
	track(v, &c.ledger)
	c.Daemon = rig.NewDaemon(t, fmt.Sprintf("[input.in]\ntype = \"files\"\ndir = \"in\"\nquiet = \"100ms\"\ntimezone = \"+08:00\"\nformat = %q\n", format)+
		rig.AMQPSink("singly", v.URLVia(c.singly.Addr))+"retry = \"200ms\"\n"+rig.AMQPSink("bundles", v.URLVia(c.bundles.Addr))+bundled)
	c.Mkdir("in")
	c.Start()
	return c
}

// drain returns the bytes that a backlog of n bulletins takes on each socket, both ways and with the login.
func (c *comparison) drain(t *testing.T, n int) (singly, bundles int) {
	c.WaitStatus("the backlog", func(s rig.Status) bool { return s.Sink("bundles").Backlog == int64(n) })
	c.singly.Heal()
	c.bundles.Heal()
	c.WaitStatus("the backlog to go", rig.Status.Drained)
	rig.Eventually(t, "every bulletin to be unpacked", func() bool { tally := c.ledger.Tally(); return tally.Arrived+tally.Repeats+tally.Damaged == n })
	singly, bundles = c.singly.Carried(rig.Up)+c.singly.Carried(rig.Down), c.bundles.Carried(rig.Up)+c.bundles.Carried(rig.Down)
	t.Logf("%d bulletins take %d bytes singly, and %d in bundles: %.1f times fewer", n, singly, bundles, float64(singly)/float64(bundles))
	return singly, bundles
}

func TestADaysBacklogTakesAFifteenthOfTheBytes(t *testing.T) {
	t.Parallel()
	c := newComparison(t, "cma")
	n := c.Record("in", rig.FirstFrame, 1, func(frame []byte) { c.ledger.Expect("", frame) })
	if singly, bundles := c.drain(t, n); bundles > singly/15 {
		t.Error("that is over a fifteenth")
	}
	c.ledger.Settle(t)
}

func TestOtherFormatsTakeAFifthOfTheBytes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		format string
		file   []byte
		n      int
	}{"TOA5": {"toa5", toa5Day(), 1440}, "NMEA": {"lines", nmeaDay(), 2880}, "BUFR": {"bufr", bufrDay(), 1440}} {
		t.Run(name, func(t *testing.T) {
			c := newComparison(t, test.format)
			c.WriteFile("in/day.dat", test.file)
			if singly, bundles := c.drain(t, test.n); bundles > singly/5 {
				t.Error("that is over a fifth")
			}
		})
	}
}

func TestRandomBodiesGrowByUnderOnePercent(t *testing.T) {
	t.Parallel()
	const n, size = 300, 9700
	c := newComparison(t, "lines")
	bulletins := noise(n, size)
	for _, b := range bulletins {
		c.ledger.Expect("other", b.Body)
	}
	submit(t, c.Daemon, bulletins)
	if _, bundles := c.drain(t, n); bundles > n*size*101/100 {
		t.Errorf("the bodies alone are %d bytes", n*size)
	}
	c.ledger.Settle(t)
}
