//go:build bench && root

package bench

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

// exposed is how many frames a contender reads while its link is faulty.
const exposed = 200

// A mishap is the state of the link while those frames come, and what then befalls the contender.
type mishap struct {
	name        string
	link        rig.Conditions
	kill, power bool
}

// TestLosses counts the frames that a contender has read from its serial line, and that never reach the broker.
func TestLosses(t *testing.T) {
	kafka := topicsOf(rig.StartKafka(t, rig.KafkaOptions{Links: 1}))
	for _, m := range []mishap{
		{name: "a link that goes silent", link: rig.Conditions{Swallow: rig.Both}},
		{name: "an outage, then kill -9", link: rig.Conditions{Refuse: true}, kill: true},
		{name: "an outage, then a power cut", link: rig.Conditions{Refuse: true}, kill: true, power: true},
	} {
		m.strike(t, "RabbitMQ", queues(2*time.Millisecond), contenders(t, false))
		m.strike(t, "Kafka", kafka, contenders(t, true))
	}
}

// A victim is a contender that listens to a serial line, and stores on a disk of its own.
type victim struct {
	line
	job
	disk *rig.Disk

	mu      sync.Mutex
	arrived map[string]bool
}

// strike lets the mishap befall all contenders at once.
func (m mishap) strike(t *testing.T, broker string, newTarget targets, list []contender) {
	t.Run(broker+", "+m.name, func(t *testing.T) {
		var victims []*victim
		each := func(do func(*victim)) {
			for _, v := range victims {
				do(v)
			}
		}
		for _, c := range list {
			victims = append(victims, newVictim(t, c, newTarget(t)))
		}
		each((*victim).awaitFlow)
		each(func(v *victim) {
			if v.to.link.Set(m.link); m.link.Refuse {
				v.to.link.Reset()
			}
		})
		const first = 100_000 // far from the frames of awaitFlow
		for n := range exposed {
			each(func(v *victim) { v.write(first + n) })
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(3 * time.Second) // Each has had ample time to store what it read.
		each(func(v *victim) {
			if m.kill {
				v.Kill()
			}
			if m.power {
				v.disk.CutPower()
			}
		})
		each(func(v *victim) { v.to.link.Heal(); v.to.link.Reset() })
		each(func(v *victim) {
			if m.kill {
				v.Process = v.start(t, v.job)
			}
		})
		each((*victim).awaitFlow)
		time.Sleep(15 * time.Second) // for a contender that sends its backlog after what is new
		each(func(v *victim) {
			lost := 0
			for n := range exposed {
				if !v.has(first + n) {
					lost++
				}
			}
			if lost > 0 && v.isOurs() {
				t.Errorf("%d were lost", lost)
			}
			report(t, fmt.Sprintf("lost of %d to %s: %s", exposed, broker, m.name), "%.0f", result{v.name, float64(lost)})
		})
	})
}

func newVictim(t *testing.T, c contender, to *target) *victim {
	v := &victim{line: line{contender: c, t: t, pty: rig.NewPty(t)}, disk: rig.NewDisk(t, 4<<30), arrived: map[string]bool{}}
	device, err := filepath.EvalSymlinks(v.pty.Path)
	rig.Must(t, err)
	v.job = job{source: device, serial: true, to: to, dir: v.disk.Dir}
	to.consume(func(body []byte) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.arrived[string(body)] = true
	})
	v.Process = c.start(t, v.job)
	return v
}

func (v *victim) write(n int) { v.pty.Write(v.withEnd(frame(n))) }

func (v *victim) has(n int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.arrived[string(frame(n))]
}

// awaitFlow writes a frame each second, until one of them arrives.
func (v *victim) awaitFlow() {
	for first := v.sent + 1; v.sent < first+120; {
		v.sent++
		v.write(v.sent)
		time.Sleep(time.Second)
		for n := first; n <= v.sent; n++ {
			if v.has(n) {
				return
			}
		}
	}
	v.t.Logf("%s has forwarded nothing for two minutes", v.name)
	if v.isOurs() || v.sent <= 121 { // A peer that never worked was set up wrongly.
		v.t.FailNow()
	}
}
