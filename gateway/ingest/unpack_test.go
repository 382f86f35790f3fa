package ingest

import (
	"bytes"
	"flag"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"stationgate/gateway/bundle"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/plugins"
)

var bundleTime = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func bundlingStation() *config.Config {
	cfg := config.Default()
	cfg.Station.ID, cfg.Station.Province = "57494", "BCWH"
	return cfg
}

func packAll(sealed []envelope.Sealed, add map[string]string) []byte {
	var w bundle.Writer
	w.Start(add)
	for i := range sealed {
		w.Add(&sealed[i], uint64(7*i))
	}
	return w.Finish()
}

func receiveOne(m plugins.Message) []envelope.Sealed {
	m.Key, m.From = "R.OBS.BCWH.N.57494.OTHER", plugins.Address{Province: "BCWH", Level: "N", Station: "57494"}
	return (&unpacker{receiver: envelope.NewReceiver(config.Default(), "stations")}).unpack(nil, &m, bundleTime)
}

// drawSealed returns what a station might have in its spool: runs of bulletins that differ only in times and bodies.
func drawSealed(t *rapid.T) (sealed []envelope.Sealed) {
	cfg := bundlingStation()
	cfg.Kinds["soil_temp"] = config.Kind{Type: "SOIL", Priority: 2, Lifetime: plugins.Duration(1500 * time.Millisecond)}
	cfg.Envelope.Aux = rapid.SampledFrom([]map[string]string{nil, {"site": "江夏", "mast": "2"}}).Draw(t, "aux")
	mostly := func(usual string, others ...string) string {
		return rapid.SampledFrom(append([]string{usual, usual, usual}, others...)).Draw(t, "label")
	}
	for range rapid.IntRange(1, 4).Draw(t, "runs") {
		b := plugins.Bulletin{
			Kind: mostly(plugins.SurfaceMinute, plugins.AcidRain, "soil_temp", "unknown"), Station: mostly("", "A0001"), Device: mostly("", "YTMP,000"),
			Correction: mostly("", "CCA", "RRA"), Filename: mostly("", "a.txt", "\xce\xe4\xba\xba.txt"), Path: mostly("", "day/a.txt"),
			Regional: rapid.Bool().Draw(t, "regional"), Backfill: rapid.Bool().Draw(t, "backfill"), Fault: mostly("", "its checksum is wrong"),
		}
		sealer, timed, relayed := envelope.NewInputSealer(cfg, mostly("aws", "files")), rapid.Bool().Draw(t, "timed"), mostly("", "relayed") != ""
		for range rapid.IntRange(1, 4).Draw(t, "length") {
			b.Body = append([]byte(mostly("", "BUFR", "<?xml", "SGB\x01")), rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "body")...)
			if timed {
				b.Observed = time.Unix(rapid.Int64Range(1, 2e9).Draw(t, "observed"), 0)
			}
			s := sealer.Seal(&b, bundleTime.Add(time.Duration(rapid.Int64Range(-1e15, 1e15).Draw(t, "sent"))))
			if s.Release(); mostly("", "bad time") != "" {
				s.Observed = -1
			}
			if relayed { // The sender is itself a receiver.
				e := envelope.NewPrinter(envelope.Style{Add: map[string]string{"site": "first"}}).Print(&s, 99, bundleTime)
				if received := receiveOne(plugins.Message{Headers: e.Headers, Body: e.Body})[0]; received.Held == "" {
					s = received
				}
			}
			sealed = append(sealed, s)
		}
	}
	return sealed
}

func TestAReceiverGivesOutWhatTheStationWouldHaveSentSingly(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value)
	}
	byName := func(e plugins.Envelope) map[string]string {
		headers := map[string]string{}
		for _, h := range e.Headers {
			headers[h.Name] = h.Value
		}
		delete(headers, "MQ_SendTime")
		return headers
	}
	forwarded := 0
	rapid.Check(t, func(t *rapid.T) {
		sealed, add := drawSealed(t), rapid.SampledFrom([]map[string]string{nil, {"site": "Wuhan", "link": "4G"}}).Draw(t, "add_headers")
		got := receiveOne(plugins.Message{Body: packAll(sealed, add)})
		if len(got) != len(sealed) {
			t.Fatalf("%d bulletins became %d", len(sealed), len(got))
		}
		for i := range sealed {
			sent := envelope.NewPrinter(envelope.Style{Add: add}).Print(&sealed[i], uint64(7*i), bundleTime.Add(-time.Hour))
			out := envelope.NewPrinter(envelope.Style{}).Print(&got[i], 12345, bundleTime)
			if got[i].Held == "" {
				if forwarded++; !reflect.DeepEqual(byName(out), byName(sent)) || !bytes.Equal(out.Body, sent.Body) {
					t.Fatalf("bulletin %d came out as\n%v, and would have been sent as\n%v", i, out, sent)
				}
			}
			// It is also held for the same reason, and known as a repeat of the single message.
			singly := receiveOne(plugins.Message{Headers: sent.Headers, Body: sent.Body})[0]
			if got[i].Body, singly.Body = nil, nil; !reflect.DeepEqual(got[i], singly) {
				t.Fatalf("bulletin %d was received as\n%+v, and singly as\n%+v", i, got[i], singly)
			}
		}
	})
	if forwarded < 500 {
		t.Errorf("only %d bulletins were forwarded", forwarded)
	}
}

func TestABundleSpeaksOnlyForTheStationOfItsKey(t *testing.T) {
	sealer := envelope.NewInputSealer(bundlingStation(), "aws")
	var sealed []envelope.Sealed
	for _, station := range []string{"", "", "57495", "57495", "", "", ""} {
		sealed = append(sealed, sealer.Seal(&plugins.Bulletin{Station: station, Body: []byte("reading")}, bundleTime))
	}
	sealed[4].Province = "BCGZ"
	sealed[5].Aux = []plugins.Header{{Name: "=IIIII", Value: "57495"}}
	for i, s := range receiveOne(plugins.Message{Body: packAll(sealed, nil)}) {
		if strings.HasPrefix(s.Held, "it is mislabelled") != (i >= 2 && i <= 5) {
			t.Errorf("bulletin %d, of %s in %s: held for %q", i, s.Station, s.Province, s.Held)
		}
	}
}

func TestABundleThatCannotBeReadIsHeldAsItCame(t *testing.T) {
	sealed := envelope.NewInputSealer(bundlingStation(), "aws").Seal(&plugins.Bulletin{Body: []byte("reading")}, bundleTime)
	sound := packAll([]envelope.Sealed{sealed}, nil)
	sealed.Body = make([]byte, bundle.MaxUnpacked)
	for reason, body := range map[string][]byte{
		"damaged": sound[:len(sound)-1],
		"16 MiB":  packAll([]envelope.Sealed{sealed}, nil),
	} {
		got := receiveOne(plugins.Message{Body: body})
		if len(got) != 1 || !got[0].Damaged() || !strings.Contains(got[0].Held, reason) || !bytes.Equal(got[0].Body, body) || got[0].Station != "57494" {
			t.Errorf("%s: got %.400v", reason, got)
		}
	}
}

func TestABundleOfALaterVersionIsHeldWithItsMend(t *testing.T) {
	held := receiveOne(plugins.Message{Body: []byte("SGB\x02 and so on")})[0].Held
	if !strings.Contains(held, "upgrade this receiver") || !strings.Contains(held, "resend --held") {
		t.Errorf("it is held with %q", held)
	}
}
