package host

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func FuzzOutput(f *testing.F) {
	for _, seed := range []string{`{"@level":30}`, `{"msg":"a","level":"WARN","k":{"x":"hunter2"}}`, "1|1|unix|/s|grpc|cert", "\x1b[2J\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var log bytes.Buffer
		out := newOutput(slog.New(slog.NewTextHandler(&log, nil)), newQuota(), []string{"hunter2"})
		out.read(strings.NewReader(line), nil)
		if strings.Contains(log.String(), "hunter2") {
			t.Errorf("the secret is in %s", &log)
		}
		if clean := out.clean(line); !utf8.ValidString(clean) || strings.ContainsFunc(clean, unicode.IsControl) {
			t.Errorf("cleaned to %q", clean)
		}
		if handshake, _ := parseHandshake(line); strings.Count(handshake, "|") > 4 {
			t.Errorf("the handshake %q has a certificate", handshake)
		}
	})
}

// BenchmarkCrossing measures the way to a plugin that does nothing, and back.
func BenchmarkCrossing(b *testing.B) {
	config := NewSinkConfig()
	config.Command = []string{rogue, "good"}
	config.SetBase(b.TempDir())
	env, _ := plugintest.NewEnv()
	sink, err := config.Open(b.Context(), env)
	if err != nil {
		b.Fatal(err)
	}
	defer sink.Close()
	batch, inFlight := plugintest.Envelopes(1024), make(chan struct{}, 8)
	attempt := new(plugins.Attempt)
	for i := range batch {
		batch[i].Attempt = attempt
	}
	for b.Loop() {
		inFlight <- struct{}{}
		err := sink.Send(b.Context(), batch, func(i int, _ error) {
			if i == len(batch)-1 {
				<-inFlight
			}
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "bulletins/s")
}
