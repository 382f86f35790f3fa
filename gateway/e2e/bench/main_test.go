//go:build bench

package bench

import (
	"flag"
	"fmt"
	"hash/maphash"
	"os"
	"slices"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

var (
	rounds = flag.Int("rounds", 5, "how many times each bulk job runs; the median counts")
	days   = flag.Int("days", 365, "how much is stored for the rows on a large spool")
	only   = flag.Bool("alone", false, "leave the peers out")
)

var (
	newYear = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	table   = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
)

func TestMain(m *testing.M) {
	rig.AtExit(func() { _ = table.Flush() })
	fmt.Fprintln(table, "\nJob\tWho\tFigure\tStationgate over it")
	rig.Main(m)
}

// result is one contender's figure.
type result struct {
	who    string
	figure float64
}

// report adds a job's rows to the table. The first result is Stationgate's.
func report(t *testing.T, job, format string, results ...result) {
	t.Helper()
	for i, r := range results {
		row := fmt.Sprintf("%s\t%s\t"+format+"\t", job, r.who, r.figure)
		if i > 0 {
			row += fmt.Sprintf("%.2fx", results[0].figure/r.figure)
		}
		t.Log(row)
		fmt.Fprintln(table, row)
	}
}

func ours(figure float64) result { return result{"stationgate", figure} }

func median(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// frame is the nth minute frame of 515 bytes.
func frame(n int) []byte {
	return simulator.Station{ID: rig.Station}.AppendBenchFrame(nil, newYear.Add(time.Duration(n)*time.Minute))
}

// tally checks arrivals against what was sent, in a few bytes for each.
type tally struct {
	mu             sync.Mutex
	sent           map[uint64]bool // whether it has arrived
	arrived, wrong int
}

var seed = maphash.MakeSeed()

func (c *tally) send(body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sent == nil {
		c.sent = map[uint64]bool{}
	}
	c.sent[maphash.Bytes(seed, body)] = false
}

func (c *tally) arrive(body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	sum := maphash.Bytes(seed, body)
	switch before, known := c.sent[sum]; {
	case !known:
		c.wrong++
	case !before:
		c.sent[sum] = true
		c.arrived++
	}
}

// settle waits for n different bulletins, all intact.
func (c *tally) settle(t *testing.T, n int) {
	t.Helper()
	for got := 0; got < n; {
		before := got
		rig.Eventually(t, fmt.Sprintf("more than %d of %d to be read back", got, n), func() bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			if got = c.arrived; c.wrong > 0 {
				t.Fatalf("%d arrived changed", c.wrong)
			}
			return got > before
		})
	}
}

func (c *tally) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for sum := range c.sent {
		c.sent[sum] = false
	}
	c.arrived = 0
}
