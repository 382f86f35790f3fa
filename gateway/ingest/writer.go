// Package ingest takes bulletins into the spool. An [Input] keeps one input open. The [Writer] has each
// bulletin sealed by package envelope, asks [Routes] which sinks are owed it, and commits it together
// with its input's position and its slot in the gap ledger. At a receiver, messages and bundles are
// unpacked and checked instead of being sealed anew.
//
// Every bulletin that the gateway stores goes through the Writer. The package knows nothing of delivery.
package ingest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/figures"
	"stationgate/gateway/health"
	"stationgate/plugins"
	"stationgate/spool"
)

// The prefixes under which each user keeps its part of the spool's state. They belong to the spool's format.
// Packages gaps and figures have "g/" and "f/".
const (
	CommandsScope = "c/"
	inputScope    = "i/" // followed by the input's name and a slash
)

// Writer is the way into the spool. Its methods may be called from any goroutine.
type Writer struct {
	Figures  *figures.Figures // must be set before an input starts
	Observer Observer         // may be set before an input starts

	spool  *spool.Spool
	alarms *health.Reporter
	routes atomic.Pointer[Routes]
	taking atomic.Bool // the spool has taken a commit since it was last full
}

// NewWriter returns a writer that reports the spool's failures to alarms.
func NewWriter(cfg *config.Config, sp *spool.Spool, alarms *health.Reporter) *Writer {
	w := &Writer{spool: sp, alarms: alarms}
	w.SetConfig(cfg)
	return w
}

// SetConfig changes how bulletins are sealed and routed from now on.
func (w *Writer) SetConfig(cfg *config.Config) { w.routes.Store(newRoutes(cfg)) }

// Routes returns the routes of the config in force.
func (w *Writer) Routes() *Routes { return w.routes.Load() }

// seal makes a batch of an input's bulletins. It also returns those that fill a slot of a series.
func (w *Writer) seal(input string, bulletins []plugins.Bulletin) (batch *Batch, slots []plugins.Bulletin, err error) {
	routes, now, files := w.Routes(), time.Now(), versions{spool: w.spool}
	sealer := envelope.NewInputSealer(routes.Config, input)
	batch = &Batch{Batch: spool.Batch{Records: make([]spool.Record, 0, len(bulletins)), State: map[string][]byte{}}}
	asGiven := true
	for i := range bulletins {
		b := &bulletins[i]
		if len(b.Body) > plugins.MaxBulletin {
			return nil, nil, fmt.Errorf("a bulletin of %d bytes is over the limit of %s", len(b.Body), plugins.Size(plugins.MaxBulletin))
		}
		s := sealer.Seal(b, now)
		if s.Timed && b.WholeFile && files.isPutBack(&s) {
			s.ID = spool.ID(s.UUID)
		}
		isSlot := s.Timed && b.Interval > 0
		// A large import is all slots, as they were given, so the copy is put off until one differs.
		if asGiven = asGiven && isSlot && b.Station == s.Station && b.Kind == s.Kind; asGiven {
			slots = bulletins[: i+1 : i+1]
		} else if isSlot {
			slots = append(slices.Grow(slots, len(bulletins)-i), *b)
			slots[len(slots)-1].Station, slots[len(slots)-1].Kind = s.Station, s.Kind
		}
		if batch.route(routes, &s); i == 0 {
			batch.labels = make([]byte, 0, len(batch.labels)*(len(bulletins)-1)) // the others' labels are about as long
		}
	}
	return batch, slots, nil
}

// Commit stores a batch, and raises or clears the spool's alarms by the outcome.
func (w *Writer) Commit(batch spool.Batch) error {
	err := w.append(batch)
	switch {
	case errors.Is(err, spool.ErrFull):
		w.taking.Store(false)
		w.alarms.Critical("full", "the spool is full, so intake is paused; delivery goes on",
			"restore the link, free disk space, or give up a backlog with `stationgate drop`")
	case err != nil:
		w.alarms.Critical("write", "the spool cannot be written: "+err.Error(), "check the disk, and the folder's permissions")
	case !batch.Urgent:
		w.taking.Store(true)
		if w.alarms.Clear("write"); w.alarms.Knows("full") && w.HasRoomAgain() {
			w.alarms.Clear("full")
		}
	}
	return err
}

// append adds the report's unsaved figures to the commit. There are none while a spool is taken over at the start.
func (w *Writer) append(batch spool.Batch) error {
	if w.Figures == nil {
		return w.spool.Append(batch)
	}
	return w.Figures.With(batch.State, func(state map[string][]byte) error {
		batch.State = state
		return w.spool.Append(batch)
	})
}

// HasRoomAgain reports whether a spool that was full takes commits, and is unlikely to refuse one again soon.
// While a backlog drains, intake takes each bit of room that comes free, and the alarm must not flap with that.
func (w *Writer) HasRoomAgain() bool {
	usage := w.spool.Usage()
	return w.taking.Load() && usage.Room >= usage.Bytes/4
}

// commitWithSlots also enters the slots in the gap ledger, in the same transaction.
func (w *Writer) commitWithSlots(input string, batch spool.Batch, slots []plugins.Bulletin) error {
	if len(slots) > 0 {
		tried := false
		err := w.Figures.Ledger.Record(input, slots, func(changes map[string][]byte) error {
			tried, batch.State = true, maps.Clone(batch.State)
			maps.Copy(batch.State, changes)
			return w.Commit(batch)
		})
		if tried {
			return err
		}
		// A ledger that cannot be read must not keep bulletins out.
	}
	return w.Commit(batch)
}

// Submit accepts bulletins that an operator hands in.
func (w *Writer) Submit(bulletins []plugins.Bulletin) (Receipt, error) {
	if w.Routes().Config.Station.ID == "" {
		return Receipt{}, errors.New("this receiver is no station, so it takes only exports: hand the file in at its station's gateway, and carry an export from there")
	}
	batch, _, err := w.seal(config.SubmitInput, bulletins)
	if err != nil {
		return Receipt{}, err
	}
	return w.commitAndCount(batch)
}

func (w *Writer) commitAndCount(batch *Batch) (Receipt, error) {
	if err := w.Commit(batch.Batch); err != nil {
		return Receipt{}, err
	}
	return batch.receipt(), nil
}

// Hold stores bulletins as held. It may use the disk's reserve, since the queue that they leave cannot
// drain until they are moved.
func (w *Writer) Hold(bulletins []envelope.Sealed) error {
	batch := Batch{Batch: spool.Batch{Urgent: true}}
	for i := range bulletins {
		batch.Add(&bulletins[i], heldSinks)
	}
	return w.Commit(batch.Batch)
}
