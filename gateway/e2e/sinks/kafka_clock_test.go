//go:build servers

package sinks

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
)

// The gateway's clock cannot be set for one process, so the broker's is moved the other way.
func TestKafkaRecordsCarryTheClustersTime(t *testing.T) {
	const day = 24 * time.Hour
	dir := t.TempDir()
	setClock := func(ahead time.Duration) {
		rig.Must(t, os.WriteFile(dir+"/draft", fmt.Appendf(nil, "%+d\n", int64(ahead.Seconds())), 0o600))
		rig.Must(t, os.Rename(dir+"/draft", dir+"/offset"))
	}
	java, err := exec.LookPath("java")
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "java"), fmt.Appendf(nil, `#!/bin/sh
export LD_PRELOAD='/usr/$LIB/faketime/libfaketime.so.1' FAKETIME_TIMESTAMP_FILE=%s/offset FAKETIME_CACHE_DURATION=1
export FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_FORCE_MONOTONIC_FIX=0
exec %s "$@"
`, dir, java), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	setClock(-3 * day)
	k := rig.StartKafka(t, rig.KafkaOptions{})
	k.CreateTopic(t, "obs", 1)
	stamps := make(chan time.Time, 100)
	k.Consume(t, "obs", func(r *kgo.Record) { stamps <- r.Timestamp })

	s := newStation(t, rig.KafkaSink("lake", k.Addr, "obs"))
	// To the broker, the station is days ahead, then right, then days behind, and then as far behind as 1970 is.
	for n, ahead := range []time.Duration{-3 * day, 0, 10 * day, time.Since(time.Unix(0, 0))} {
		setClock(ahead)
		time.Sleep(2 * time.Second) // until the broker has read the file again
		s.start().feed(minutes(n, 1)...)
		s.drain()
		s.Stop()
		rig.Eventually(t, "the record", func() bool { return len(stamps) > 0 })
		for len(stamps) > 0 {
			if stamp, want := <-stamps, time.Now().Add(ahead); want.Sub(stamp).Abs() > 10*time.Minute {
				t.Errorf("the record has the time %v, and the broker %v", stamp, want)
			}
		}
	}
}
