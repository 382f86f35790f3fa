package bundles

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"stationgate/gateway/admin"
	"stationgate/gateway/bundle"
	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

const bundled = "bundle = true\nretry = \"200ms\"\n"

// noise returns n bulletins with different bodies that do not compress.
func noise(n, size int) []plugins.Bulletin {
	bulletins := make([]plugins.Bulletin, n)
	source := rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)})
	for i := range bulletins {
		bulletins[i] = plugins.Bulletin{Body: make([]byte, size), Observed: rig.FirstFrame.Add(time.Duration(i) * time.Minute)}
		_, _ = source.Read(bulletins[i].Body) // never fails
	}
	return bulletins
}

func submit(t *testing.T, d *rig.Daemon, bulletins []plugins.Bulletin) {
	t.Helper()
	client, err := admin.Dial(t.Context(), d.Socket)
	rig.Must(t, err)
	defer client.Close()
	_, err = client.Submit(t.Context(), bulletins)
	rig.Must(t, err)
}

// enter reports a bundle's bulletins to a ledger. One that cannot be read counts there as damaged.
func enter(ledger *rig.Ledger, packed []byte) {
	bulletins, err := new(bundle.Reader).Read(packed)
	if err != nil {
		ledger.Arrived("", fmt.Append(nil, err))
	}
	for _, b := range bulletins {
		ledger.Arrived(b.UUID.String(), b.Body)
	}
}

// splitsForTheLimit hands a backlog to a station whose far side takes only 20 KB at a time. One bulletin is over that.
func splitsForTheLimit(t *testing.T, d *rig.Daemon, ledger *rig.Ledger) {
	t.Helper()
	small, large := noise(1500, 300), noise(1, 30_000)
	for _, b := range small {
		ledger.Expect("other", b.Body)
	}
	submit(t, d, append(append(small[:1000:1000], large...), small[1000:]...))
	ledger.Settle(t)
	d.WaitStatus("only the large bulletin to be held", func(s rig.Status) bool { return s.Drained() && s.Spool.Held == 1 && len(s.Alarms) == 1 })
	var held plugins.Envelope
	if rig.Must(t, held.UnmarshalJSON([]byte(d.MustRun("export", "--held")))); !bytes.Equal(held.Body, large[0].Body) {
		t.Errorf("a body of %d bytes is held", len(held.Body))
	}
}
