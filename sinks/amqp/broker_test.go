//go:build servers

package amqp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

// brokerLimit is the test broker's max_message_size.
const brokerLimit = plugins.MaxBulletin + 1000

var node = sync.OnceValues(func() (*rig.Rabbit, error) {
	r, err := rig.NewRabbit(rig.RabbitOptions{Conf: fmt.Sprint("max_message_size = ", brokerLimit)})
	if err == nil {
		rig.AtExit(r.Close)
	}
	return r, err
})

func newVhost(t testing.TB) *rig.Vhost {
	t.Helper()
	r, err := node()
	rig.Must(t, err)
	return r.NewVhost(t)
}

// opened is a sink under test.
type opened struct {
	plugins.Sink
	*plugintest.Monitor
	t       testing.TB
	sending context.Context // the one that every Send gets
	giveUp  func()
}

func newOpened(t testing.TB, s plugins.Sink, monitor *plugintest.Monitor) opened {
	ctx, cancel := context.WithCancel(t.Context())
	return opened{s, monitor, t, ctx, cancel}
}

func open(t testing.TB, c *Config) opened {
	t.Helper()
	o, err := tryOpen(t, c)
	rig.Must(t, err)
	return o
}

func tryOpen(t testing.TB, c *Config) (opened, error) {
	t.Helper()
	rig.Must(t, c.Validate())
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	env, monitor := plugintest.NewEnv()
	s, err := c.Open(ctx, env)
	if err == nil {
		t.Cleanup(func() { s.Close() })
	}
	return newOpened(t, s, monitor), err
}

// deliver returns a letter for each answer: y for a confirm, l for later and n for never.
func (o opened) deliver(batch ...plugins.Envelope) (verdicts string, answers []error) {
	o.t.Helper()
	defer time.AfterFunc(rig.Patience, o.giveUp).Stop()
	answers, err := plugintest.Deliver(o.sending, o.Sink, batch)
	if err != nil || o.Err() != nil {
		o.t.Fatalf("the connection broke: %v, %v", err, o.Err())
	}
	letters := make([]byte, len(answers))
	for i, answer := range answers {
		switch refusal := plugins.AsRefusal(answer); {
		case answer == nil:
			letters[i] = 'y'
		case refusal == nil:
			o.t.Fatalf("answer %d: %v", i, answer)
		case refusal.Final:
			letters[i] = 'n'
		default:
			letters[i] = 'l'
		}
	}
	return string(letters), answers
}

func (o opened) expect(want string, batch ...plugins.Envelope) []error {
	o.t.Helper()
	got, answers := o.deliver(batch...)
	if got != want {
		o.t.Fatalf("the answers were %.200s, want %.200s: %.500v", got, want, slices.Compact(answers))
	}
	return answers
}

// failure sends a batch that must break the connection, and returns why it did.
func (o opened) failure(batch ...plugins.Envelope) error {
	o.t.Helper()
	_ = o.Send(o.t.Context(), batch, func(_ int, err error) { // Fail has the error too
		if err == nil || plugins.AsRefusal(err) != nil {
			o.t.Errorf("a bulletin was answered with %v", err)
		}
	})
	rig.Eventually(o.t, "the sink to fail", func() bool { return o.Err() != nil })
	return o.Err()
}

func mentions(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error that mentions %q", err, want)
	}
}

// arrives checks that just those bulletins of the batch whose verdict is y reach the queue, in order.
func arrives(t testing.TB, v *rig.Vhost, batch []plugins.Envelope, verdicts string) rig.Tally {
	t.Helper()
	var ledger rig.Ledger
	for i, e := range batch {
		if verdicts[i] == 'y' {
			ledger.Expect(e.Get(plugins.IIIII)+e.Kind, e.Body)
		}
	}
	v.Track(&ledger)
	return ledger.Settle(t)
}
