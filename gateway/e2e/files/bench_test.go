//go:build bench

package files

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

var (
	largeFile = flag.Int("large", 1e9, "bytes in the large file for inspect")
	oldFiles  = flag.Int("old", 500_000, "old files in the watched folder")
)

type lineCounter struct{ lines int }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.lines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

func BenchmarkInspect(b *testing.B) {
	values := strings.Repeat(",1013.25", 60)
	wideHeader := "\"TOA5\",\"Hill\",\"Minute\"\r\n" + strings.Repeat(`"TIMESTAMP"`+strings.Repeat(`,"AirT"`, 60)+"\r\n", 3)
	section := "\x00\x00\x16\x00\x00\x26\x00\x00\x00\x00\x00\x00\x00\x1e\x00\x07\xea\x03\x0e\x06\x1e\x00"
	for _, c := range []struct{ flags, start, item string }{
		{"cma", "", string(simulator.Station{ID: rig.Station}.AppendBenchFrame(nil, rig.FirstFrame)) + "\r\n"},
		{"gts", "", "\x01\r\r\n001\r\r\nSMCI01 BABJ 140600\r\r\n" + strings.Repeat("57494 11111 22222 33333 44444 55555 66666=\r\r\n", 10) + "\x03"},
		{"bufr", "", "BUFR\x00\x02\x02\x04" + section + values + "7777"},
		{"toa5 --timezone Europe/Berlin", wideHeader, `"2026-03-14 12:00:00"` + values + "\r\n"},
		{"lines", "", "0r0" + values + "\r\n"},
		{`custom --start \x02 --end \x03`, "", "\x02" + values + "\x03"},
	} {
		args := strings.Fields("inspect --format " + c.flags)
		for _, size := range []int{1000, *largeFile} {
			b.Run(fmt.Sprintf("%s/%d", args[2], size), func(b *testing.B) {
				path, count := filepath.Join(b.TempDir(), "data"), max(size/len(c.item), 1)
				writeRepeated(b, path, c.start, c.item, count)
				binary := rig.Binary(b)
				b.SetBytes(int64(len(c.start) + count*len(c.item)))
				var peak int64
				var cpu time.Duration
				for b.Loop() {
					var out lineCounter
					cmd := exec.CommandContext(b.Context(), binary, append(args, path)...)
					cmd.Stdout, cmd.Stderr = &out, os.Stderr
					if rig.Must(b, cmd.Run()); out.lines != count {
						b.Fatalf("%d of %d bulletins", out.lines, count)
					}
					usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
					peak, cpu = max(peak, usage.Maxrss), cpu+cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
				}
				b.ReportMetric(float64(peak)/1024, "peak-MiB")
				b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
			})
		}
	}
}

func writeRepeated(b *testing.B, path, start, item string, count int) {
	f, err := os.Create(path)
	rig.Must(b, err)
	w := bufio.NewWriterSize(f, 1<<20)
	fmt.Fprint(w, start)
	for range count {
		fmt.Fprint(w, item)
	}
	rig.Must(b, w.Flush())
	rig.Must(b, f.Close())
}

// BenchmarkOldFiles takes minutes, and runs once whatever -benchtime says.
func BenchmarkOldFiles(b *testing.B) {
	for _, c := range []struct{ name, settings string }{{"sent", ""}, {"ignored", `ignore_older = "1h"`}} {
		b.Run(c.name, func(b *testing.B) {
			d := rig.NewDaemon(b, "[sink.out]\ntype = \"file\"\ndir = \"out\"\nmatch = [\"other\"]\n"+
				"[sink.old]\ntype = \"file\"\ndir = \"old\"\nformat = \"jsonl\"\nexclude = [\"other\"]\n"+watched+c.settings)
			s := station{d, b}
			d.Mkdir("in")
			for n := range *oldFiles {
				at := rig.FirstFrame.Add(time.Duration(n) * time.Minute)
				name := "Z_SURF_I_57494_" + at.Format("20060102150405") + "_O_AWS-MM_FTM.txt"
				s.add(name, fmt.Sprint(n, ending))
				rig.Must(b, os.Chtimes(s.in(name), at, at))
			}
			start := time.Now()
			d.Start()
			for c.settings == "" && d.Status().Input("folder").Accepted < int64(*oldFiles) {
				if time.Sleep(200 * time.Millisecond); time.Since(start) > 20*time.Minute {
					b.Fatal("the old files did not all arrive")
				}
			}
			s.timeNewFile("first")
			b.ReportMetric(time.Since(start).Seconds(), "first-start-s")
			b.ReportMetric(s.memory("VmHWM"), "first-peak-MiB")

			d.Stop()
			start = time.Now()
			d.Start()
			s.timeNewFile("restarted")
			b.ReportMetric(time.Since(start).Seconds(), "restart-s")
			for before := time.Duration(0); s.cpu()-before > 20*time.Millisecond; time.Sleep(time.Second) {
				before = s.cpu() // until the first sweep is over
			}
			var waits []time.Duration
			for n := range 9 {
				waits = append(waits, s.timeNewFile(fmt.Sprint("new", n)))
			}
			b.ReportMetric(slices.Max(waits).Seconds(), "slowest-new-file-s")
			before := s.cpu()
			time.Sleep(time.Minute)
			b.ReportMetric(100*(s.cpu()-before).Minutes(), "idle-%core")
			b.ReportMetric(s.memory("RssAnon"), "idle-anon-MiB")
			if accepted := d.Status().Input("folder"); accepted.Repeats > 0 {
				b.Fatalf("%d files were read again", accepted.Repeats)
			}
		})
	}
}

// timeNewFile returns how long a whole file takes to reach the sink.
func (s station) timeNewFile(name string) time.Duration {
	s.add(name, name+ending)
	start := time.Now()
	rig.Eventually(s.t, name+" to arrive", func() bool {
		_, err := os.Stat(s.Path(filepath.Join("out", name)))
		return err == nil
	})
	return time.Since(start)
}

func (s station) proc(name string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.Pid(), name))
	rig.Must(s.t, err)
	return string(text)
}

func (s station) memory(field string) (mebibytes float64) {
	_, rest, _ := strings.Cut(s.proc("status"), field+":")
	_, err := fmt.Sscan(rest, &mebibytes)
	rig.Must(s.t, err)
	return mebibytes / 1024
}

func (s station) cpu() time.Duration {
	_, rest, _ := strings.Cut(s.proc("stat"), ") ")
	var user, system time.Duration
	_, err := fmt.Sscan(strings.Join(strings.Fields(rest)[11:13], " "), &user, &system)
	rig.Must(s.t, err)
	return (user + system) * 10 * time.Millisecond
}
