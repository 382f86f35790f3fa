// Package pull is the sink that waits to be asked. A local program fetches bulletins through the
// admin socket, and acknowledges them once it has dealt with them; until then they stay owed.
// Of this module it imports only the contract.
package pull

import (
	"container/list"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"stationgate/plugins"
)

const (
	defaultMax  = 100
	defaultWait = time.Second // long enough for the gateway to read the next of a backlog
	longestWait = 10 * time.Minute
	largestPage = 4 << 20 // a reply ends with the bulletin that takes it past this
	largestAck  = 4 << 20
)

// Config is the settings of a pull sink. It has none of its own.
type Config struct{}

// NewConfig returns the defaults.
func NewConfig() *Config { return &Config{} }

// Validate has nothing to find.
func (*Config) Validate() error { return nil }

// Traits says that the sink is served on the admin socket.
func (*Config) Traits() plugins.Traits { return plugins.Traits{Pulled: true} }

// Check says how to read from the sink.
func (*Config) Check(_ context.Context, env plugins.Env, _ bool) ([]string, error) {
	return []string{"bulletins wait for a reader, such as: stationgate tail --sink " + env.Name}, nil
}

// Open returns a sink that is also an http.Handler.
func (*Config) Open(context.Context, plugins.Env) (plugins.Sink, error) {
	s := &sink{ServeMux: http.NewServeMux(), byUUID: map[string][]*list.Element{}, changed: make(chan struct{})}
	s.HandleFunc("GET /fetch", s.fetch)
	s.HandleFunc("POST /ack", s.ack)
	return s, nil
}

type sink struct {
	*http.ServeMux

	mu      sync.Mutex
	offers  list.List                  // of offer, oldest first
	byUUID  map[string][]*list.Element // a resend can stand beside its original
	changed chan struct{}              // closed when there are new offers, or the sink closes
	closed  bool
}

// An offer is a bulletin that waits to be fetched and acknowledged.
type offer struct {
	envelope *plugins.Envelope
	index    int
	answer   plugins.Answer
	made     time.Time
}

func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for i := range batch {
		id := batch[i].Get(plugins.UUID)
		s.byUUID[id] = append(s.byUUID[id], s.offers.PushBack(offer{&batch[i], i, answer, now}))
	}
	s.wake()
	return nil
}

func (s *sink) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.offers.Init()
	clear(s.byUUID)
	s.wake()
	return nil
}

func (s *sink) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *sink) fetch(w http.ResponseWriter, r *http.Request) {
	most, wait, err := fetchOptions(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	for {
		page, changed := s.page(most)
		if changed == nil {
			refuseClosed(w)
			return
		}
		if len(page) > 0 || ctx.Err() != nil {
			w.Header().Set("Content-Type", "application/x-ndjson")
			_, _ = w.Write(page) // a reader that has gone will fetch again
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func fetchOptions(r *http.Request) (most int, wait time.Duration, err error) {
	most, wait = defaultMax, defaultWait
	query := r.URL.Query()
	if text := query.Get("max"); text != "" {
		if most, err = strconv.Atoi(text); err != nil || most < 1 {
			return 0, 0, fmt.Errorf("max: %q is not a number from 1 up", text)
		}
	}
	if text := query.Get("wait"); text != "" {
		if wait, err = time.ParseDuration(text); err != nil || wait < 0 || wait > longestWait {
			return 0, 0, fmt.Errorf("wait: %q is not a length of time up to %v, such as 30s", text, longestWait)
		}
	}
	return most, wait, nil
}

// page copies out the oldest offers, so that a slow reader holds no lock. The channel is nil once
// the sink is closed.
func (s *sink) page(most int) (page []byte, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, nil
	}
	for at := s.offers.Front(); at != nil && most > 0 && len(page) < largestPage; {
		o, _ := at.Value.(offer)
		next := at.Next()
		if o.envelope.TTL > 0 && time.Since(o.made) >= o.envelope.TTL {
			s.expire(at)
		} else {
			page, most = append(o.envelope.AppendJSON(page), '\n'), most-1
		}
		at = next
	}
	return page, s.changed
}

// expire refuses an offer whose lifetime has ended. The caller holds mu.
func (s *sink) expire(at *list.Element) {
	o, _ := s.offers.Remove(at).(offer)
	id := o.envelope.Get(plugins.UUID)
	if s.byUUID[id] = slices.DeleteFunc(s.byUUID[id], func(other *list.Element) bool { return other == at }); len(s.byUUID[id]) == 0 {
		delete(s.byUUID, id)
	}
	o.answer(o.index, plugins.Never(errors.New("it expired while it waited to be fetched")))
}

// ack passes over UUIDs that it does not know, so that it can be repeated safely.
func (s *sink) ack(w http.ResponseWriter, r *http.Request) {
	var ids []string
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestAck)).Decode(&ids); err != nil {
		http.Error(w, fmt.Sprintf("the body must be a JSON array of UUIDs, up to %v: %v", plugins.Size(largestAck), err), http.StatusBadRequest)
		return
	}
	known, open := s.confirm(ids)
	if !open {
		refuseClosed(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, "{\"acknowledged\":%d}\n", known)
}

func (s *sink) confirm(ids []string) (known int, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		for _, at := range s.byUUID[id] {
			o, _ := s.offers.Remove(at).(offer)
			o.answer(o.index, nil)
			known++
		}
		delete(s.byUUID, id)
	}
	return known, !s.closed
}

func refuseClosed(w http.ResponseWriter) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, "the sink is stopping or restarting; try again", http.StatusServiceUnavailable)
}
