package plugins

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The values of Event.Type.
const (
	EventRead    = "read"    // bytes from the device
	EventWritten = "written" // bytes to the device
	EventNote    = "note"    // what became of bytes, or of the line
)

// An Event is one thing that a Tap shows.
type Event struct {
	Time time.Time `json:"time"` // of its first byte
	Type string    `json:"type"`
	Data []byte    `json:"data,omitempty"`
	Note string    `json:"note,omitempty"`
}

const (
	// tapBuffer is how many bytes may wait for one watcher, and eventCost is what an event adds to its own.
	tapBuffer, eventCost = 256 << 10, 128
	// tapDelay is how long events are gathered, since a slow line gives its bytes a few at a time.
	tapDelay = 200 * time.Millisecond
	// joinWithin is the longest pause within the bytes of one event.
	joinWithin = 50 * time.Millisecond
)

// A Tap shows an input's traffic to whoever watches. Its zero value is ready, and a nil Tap has no watchers.
// While there is none, it costs one atomic load. It never waits for one: a watcher that is too slow misses events.
type Tap struct {
	watched  atomic.Bool
	mu       sync.Mutex
	watchers []*watcher
}

type watcher struct {
	ready  chan struct{}
	events []Event
	size   int
	latest time.Time // of the last event's last bytes
	missed int       // events that came after the buffer was full
}

// Watched reports whether anyone watches. Ask before working out a note.
func (t *Tap) Watched() bool { return t != nil && t.watched.Load() }

// Bytes shows a copy of bytes that were read or written.
func (t *Tap) Bytes(eventType string, p []byte) {
	if t.Watched() && len(p) > 0 {
		t.show(Event{Type: eventType, Data: p})
	}
}

// Note shows what became of bytes, or of the line.
func (t *Tap) Note(text string) {
	if t.Watched() {
		t.show(Event{Type: EventNote, Note: text})
	}
}

func (t *Tap) show(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e.Time = time.Now()
	for _, w := range t.watchers {
		w.add(e)
	}
}

func (w *watcher) add(e Event) {
	defer Wake(w.ready)
	if w.size >= tapBuffer {
		w.missed++
		return
	}
	w.size += len(e.Data) + len(e.Note) + eventCost
	if n := len(w.events); n > 0 && e.Type != EventNote && w.events[n-1].Type == e.Type && e.Time.Sub(w.latest) < joinWithin {
		w.events[n-1].Data = append(w.events[n-1].Data, e.Data...)
	} else {
		e.Data = bytes.Clone(e.Data)
		w.events = append(w.events, e)
	}
	w.latest = e.Time
}

// Watch visits what is shown from now on, until ctx ends or visit fails. The first event is a note that says so.
func (t *Tap) Watch(ctx context.Context, visit func([]Event) error) error {
	w := &watcher{ready: make(chan struct{}, 1)}
	w.add(Event{Time: time.Now(), Type: EventNote, Note: "watching"})
	t.mu.Lock()
	t.watchers = append(t.watchers, w)
	t.watched.Store(true)
	t.mu.Unlock()
	defer t.remove(w)
	for {
		select {
		case <-w.ready:
		case <-ctx.Done():
		}
		if !Sleep(ctx, tapDelay) {
			return context.Cause(ctx)
		}
		if err := visit(t.take(w)); err != nil {
			return err
		}
	}
}

func (t *Tap) take(w *watcher) []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	events := w.events
	if w.missed > 0 {
		note := fmt.Sprintf("%d events are not shown, since the watcher was too slow; the input lost nothing by that", w.missed)
		events = append(events, Event{Time: time.Now(), Type: EventNote, Note: note})
	}
	w.events, w.size, w.missed = nil, 0, 0
	return events
}

func (t *Tap) remove(w *watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers = slices.DeleteFunc(t.watchers, func(other *watcher) bool { return other == w })
	t.watched.Store(len(t.watchers) > 0)
}
