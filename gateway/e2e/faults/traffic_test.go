//go:build servers

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"stationgate/gateway/admin"
	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// startTraffic feeds the gateway in three ways, each with its own evidence of acceptance.
func (w *world) startTraffic(line *rig.Pty) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var feeders sync.WaitGroup
	socket := w.daemon.Socket
	feeders.Go(func() { w.submit(ctx, socket) })
	feeders.Go(func() { w.dropFiles(ctx) })
	feeders.Go(func() { w.sendFrames(ctx, line) })
	feeders.Go(func() { w.followFrames(ctx, socket) })
	stop = func() {
		cancel()
		feeders.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// pace is the pause between bulletins. It stretches while the backlog is long, or a broker that boots
// slowly would leave the rest of the run with nothing but old bulletins to send.
func (w *world) pace(ctx context.Context, d time.Duration) bool {
	if w.province.Tally().Missing > 500 {
		d *= 10
	}
	for pause(ctx, d) {
		if !w.quiet.Load() {
			return true
		}
	}
	return false
}

// call connects to whichever run of the daemon is up, and calls f.
func call(ctx context.Context, socket string, f func(*admin.Client) error) error {
	client, err := admin.Dial(ctx, socket)
	if err != nil {
		return err
	}
	defer client.Close()
	return f(client)
}

// submit hands in binary bulletins of three kinds. They are accepted when the daemon says so. When it
// says nothing they are handed in again, which the duplicate check must absorb.
func (w *world) submit(ctx context.Context, socket string) {
	source := rand.NewChaCha8([32]byte{byte(*seed), byte(*seed >> 8)})
	random := rand.New(source)
	kinds := []struct {
		name string
		size int
	}{{plugins.SurfaceHourly, 1300}, {plugins.RadiationMinute, 360}, {plugins.RadiationMinute, 360}, {plugins.Status, 9700}}
	for n := 0; w.pace(ctx, time.Duration(random.IntN(30))*time.Millisecond); {
		batch := make([]plugins.Bulletin, 1+random.IntN(5))
		for i := range batch {
			n++
			kind := kinds[random.IntN(len(kinds))]
			body := make([]byte, kind.size)
			_, _ = source.Read(body) // never fails
			copy(body, fmt.Sprintf("%s %d ", kind.name, n))
			batch[i] = plugins.Bulletin{Kind: kind.name, Body: body, Observed: rig.FirstFrame.Add(time.Duration(n) * time.Second)}
			w.offer(kind.name, body)
		}
		for call(ctx, socket, func(c *admin.Client) error { _, err := c.Submit(ctx, batch); return err }) != nil {
			if !pause(ctx, 5*time.Millisecond) {
				return
			}
		}
		for _, b := range batch {
			w.expect(b.Kind, b.Body)
		}
	}
}

// dropFiles writes reports into a folder from which the gateway deletes what it has accepted. Every one
// must arrive, so a file that is deleted too soon shows as a loss.
func (w *world) dropFiles(ctx context.Context) {
	for n := 0; w.pace(ctx, 100*time.Millisecond); n++ {
		observed := rig.FirstFrame.Add(time.Duration(n) * time.Hour).Format("20060102150405")
		body := fmt.Appendf(nil, "%s %s=\r\nNNNN\r\n", rig.Station, observed)
		name := "Z_RADI_I_" + rig.Station + "_" + observed + "_O_ARS_FTM.txt"
		w.expect("", body)
		draft := w.daemon.Path(name)
		if err := errors.Join(os.WriteFile(draft, body, 0o600), os.Rename(draft, w.daemon.Path("folder/"+name))); err != nil {
			w.t.Error(err)
			return
		}
	}
}

// sendFrames plays a device that pushes. What it sends as the daemon dies may never be accepted.
func (w *world) sendFrames(ctx context.Context, line *rig.Pty) {
	defer context.AfterFunc(ctx, func() { _ = line.Device.SetWriteDeadline(time.Now()) })() // frees a write to a full line
	for n := 0; w.pace(ctx, 20*time.Millisecond); n++ {
		frame := rig.Frame(rig.Station, n)
		w.offer(plugins.SurfaceMinute, frame)
		if _, err := fmt.Fprintf(line.Device, "%s\r\n", frame); err != nil {
			return
		}
	}
}

// followFrames takes a frame as accepted once the daemon has shown it, as it does to "stationgate tail".
func (w *world) followFrames(ctx context.Context, socket string) {
	for pause(ctx, 5*time.Millisecond) {
		_ = call(ctx, socket, func(c *admin.Client) error { // each kill ends it
			return c.Follow(ctx, []string{plugins.SurfaceMinute}, func(line []byte) error {
				var e plugins.Envelope
				err := e.UnmarshalJSON(line)
				if err == nil && e.Input == "line" && !bytes.Contains(line, []byte(`"aux.held"`)) {
					w.expect(plugins.SurfaceMinute, e.Body)
				}
				return err
			})
		})
	}
}
