package centre

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// Audit is what to expect of a network, and how long to watch it.
type Audit struct {
	Stations []Station               // may be empty; only listed stations can be found silent
	Expected stationlist.Expectation // of the listed stations that have none of their own
	Province string                  // empty for all
	For      time.Duration           // 0 is until ctx ends
	Grace    time.Duration           // a slot this close to the end is not yet due

	Started func()       // called once it is listening
	Notify  func(string) // told when the connection is lost, and when it is back
}

// auditQueueLife is how long the broker keeps bulletins for an audit that has lost its connection.
const auditQueueLife = 5 * time.Minute

// Audit watches what reaches the broker. It listens live, since only then is the time of arrival known.
// If the connection breaks it connects again, and reads what came meanwhile.
func (b Broker) Audit(ctx context.Context, a Audit) (*Report, error) {
	if a.Province = strings.ToUpper(a.Province); a.Province != "" && !stationlist.IsProvince(a.Province) {
		return nil, fmt.Errorf("province %q is not a code of four letters, such as BCWH", a.Province)
	}
	if a.Province != "" && len(a.Stations) > 0 {
		if _, err := Choose(a.Stations, a.Province, nil); err != nil {
			return nil, err
		}
	}
	s := subscription{id: uuid.NewString(), keys: []string{upKey(cmp.Or(a.Province, "*"), "*", "#")}, bundles: true, life: auditQueueLife}
	l, err := b.listen(ctx, s)
	if err != nil {
		return nil, err
	}
	t := newTally(a, b.kinds(), time.Now())
	if a.For > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.For)
		defer cancel()
	}
	a.Started()
	for {
		lost := t.read(ctx, l)
		if lost == nil {
			l.deleteQueue()
			l.close()
			return t.report(), nil
		}
		l.close()
		a.Notify(fmt.Sprintf("Connecting again: %v", lost))
		for l = nil; l == nil; {
			if !plugins.Sleep(ctx, time.Second) {
				return t.report(), fmt.Errorf("the report ends where the connection did: %w", lost)
			}
			if l, err = b.listen(ctx, s); err != nil && ctx.Err() == nil {
				lost = err
			}
		}
		if !l.existed {
			t.restart(time.Now())
		}
		a.Notify("Listening again.")
	}
}

// read counts deliveries until ctx ends, or until the connection does, which is an error.
func (t *tally) read(ctx context.Context, l *listener) error {
	const ackEvery, multiple = 256, true
	for n := 1; ; n++ {
		caughtUp := n > l.waiting
		if caughtUp {
			t.heard = time.Now()
		}
		select {
		case <-ctx.Done():
			if caughtUp {
				t.heard = time.Now()
			}
			return nil
		case d, open := <-l.deliveries:
			if !open {
				return l.lost()
			}
			t.add(&d, time.Now(), !caughtUp || d.Redelivered)
			if n%ackEvery == 0 {
				_ = d.Ack(multiple) // if that fails, they come again, marked as redelivered
			}
		}
	}
}
