package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"stationgate/plugins"
	"stationgate/sinks/internal/naming"
)

// roundBytes ends a round early, so that answers keep coming on a slow link.
const roundBytes = 2 << 20

// renaming is what is known about the server's rename.
type renaming int

const (
	untried renaming = iota // A round writes one file, since a server that renames nothing may remove nothing either.
	works
	refused // It is tried again after a failed write, since a full disk refuses renames too.
	off     // The config says so.
)

type sink struct {
	url     URL
	prefix  string
	dial    Dialer
	monitor plugins.Monitor
	life    context.Context
	stop    context.CancelFunc
	worker  sync.WaitGroup
	wake    chan struct{}
	start   sync.Once

	// These belong to the worker.
	server   Server
	hangUp   context.CancelFunc
	renaming renaming

	mu      sync.Mutex
	waiting []job
	broken  error
}

// A job is a bulletin that awaits its answer.
type job struct {
	*plugins.Envelope
	index  int
	answer plugins.Answer
}

type stream struct{ station, kind string }

func (j job) stream() stream { return stream{j.Get(plugins.IIIII), j.Kind} }

// OpenWith logs in at the endpoint that env names.
func (s *Settings) OpenWith(ctx context.Context, env plugins.Env, dial Dialer) (plugins.Sink, error) {
	opened, err := s.open(ctx, env, dial)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (s *Settings) open(ctx context.Context, env plugins.Env, dial Dialer) (*sink, error) {
	url, err := ParseURL(s.URLs[env.Endpoint])
	if err != nil {
		return nil, err
	}
	k := &sink{url: url, prefix: naming.HiddenPrefix(env), dial: dial, monitor: env.Monitor, wake: make(chan struct{}, 1)}
	if k.life, k.stop = context.WithCancel(context.Background()); !s.Rename {
		k.renaming = off
	}
	opening := context.AfterFunc(ctx, k.stop)
	if err = k.connect(); !opening() {
		err = fmt.Errorf("%s did not finish the login in time: is the link slow, or is that not its port for %s://?", url.Address(), url.Scheme)
	}
	if err != nil {
		k.stop()
		return nil, err
	}
	return k, nil
}

func (s *sink) connect() (err error) {
	var ctx context.Context
	ctx, s.hangUp = context.WithCancel(s.life)
	s.server, err = s.dial(ctx, s.url, s.monitor)
	return err
}

// Send only adds to what waits, so that a round can hold several batches.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return s.broken
	}
	for i := range batch {
		s.waiting = append(s.waiting, job{&batch[i], i, answer})
	}
	s.start.Do(func() {
		s.worker.Go(func() {
			defer context.AfterFunc(ctx, s.stop)()
			s.fail(s.work())
		})
	})
	plugins.Wake(s.wake)
	return nil
}

func (s *sink) Close() error {
	s.stop()
	s.worker.Wait()
	return nil
}

// work runs rounds until the connection breaks twice in a row. Once is no fault: servers hang up on idle clients.
func (s *sink) work() error {
	for mayReconnect := true; ; {
		jobs := s.take()
		if len(jobs) == 0 {
			select {
			case <-s.wake:
				continue
			case <-s.life.Done():
				return s.life.Err()
			}
		}
		started := time.Now()
		r := s.newRound(jobs)
		err := r.run()
		s.renaming = r.renaming
		s.settle(jobs, r.files)
		if err != nil {
			if s.hangUp(); !mayReconnect || s.life.Err() != nil {
				return fmt.Errorf("the connection to %s broke: %w", s.url.Address(), err)
			}
			if err := s.connect(); err != nil {
				return err
			}
		}
		mayReconnect = err == nil
		// The answers make room for more batches. A short pause lets them all join the next round.
		plugins.Sleep(s.life, min(time.Since(started)/32, 100*time.Millisecond))
	}
}

// take removes the next round's jobs from those that wait. Without rename, files appear as they
// are written, so a round then has only one of each stream.
func (s *sink) take() (jobs []job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		return nil
	}
	width, bytes, taken := s.server.Width(len(s.waiting)), 0, map[stream]bool{}
	s.waiting = slices.DeleteFunc(s.waiting, func(j job) bool {
		switch {
		case j.Withdrawn():
			j.answer(j.index, plugins.ErrWithdrawn)
		case len(jobs) >= width || bytes >= roundBytes || s.renaming >= refused && taken[j.stream()]:
			return false
		default:
			jobs, bytes, taken[j.stream()] = append(jobs, j), bytes+len(j.Body), true
		}
		return true
	})
	return jobs
}

// settle answers for the files of a round that have an outcome. The others go first in the next round.
func (s *sink) settle(jobs []job, files []*file) {
	var again []job
	for i, j := range jobs {
		if f := files[i]; f.delivered || plugins.AsRefusal(f.err) != nil {
			j.answer(j.index, f.err)
		} else {
			again = append(again, j)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.Insert(s.waiting, 0, again...)
}

// fail reports that the connection is broken, and answers all that waits.
func (s *sink) fail(err error) {
	if s.life.Err() == nil {
		s.monitor.Fail(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = errors.New(err.Error()) // As an answer, a refused login must not read as a refused bulletin.
	for _, j := range s.waiting {
		j.answer(j.index, s.broken)
	}
	s.waiting = nil
}
