package http

import (
	"context"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A request hangs when the server has had it for hangFactor times as long as it usually takes to answer, and
	// for at least leastHang. Until there is an answer to go by, the usual time is taken to be firstGuess.
	hangFactor, leastHang, firstGuess = 4, 200 * time.Millisecond, 250 * time.Millisecond
	// mostHung is how many requests that hang may be open beside those that have a slot.
	mostHung = 256
)

// slots limits the requests under way. One that hangs gives up its slot, so that the other streams go on.
type slots struct {
	working, hung chan struct{}
	usual         atomic.Int64 // a moving average of how long an answer takes, as a time.Duration
}

func newSlots(n int) *slots {
	s := &slots{working: make(chan struct{}, n), hung: make(chan struct{}, mostHung)}
	s.usual.Store(int64(firstGuess))
	return s
}

// do waits for a slot, and calls request with it. Those who hold one give it up when ctx ends.
func (s *slots) do(ctx context.Context, request func(context.Context) error) error {
	s.working <- struct{}{}
	var (
		mu    sync.Mutex
		held  = s.working // nil once the request has ended
		timer *time.Timer
	)
	hang := func() {
		mu.Lock()
		defer mu.Unlock()
		if held != s.working {
			return
		}
		select {
		case s.hung <- struct{}{}:
			<-s.working
			held = s.hung
		default:
		}
	}
	// The time counts from the end of the upload, which on a slow link takes long.
	began, limit := time.Now(), max(hangFactor*time.Duration(s.usual.Load()), leastHang)
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil && held != nil {
			began, timer = time.Now(), time.AfterFunc(limit, hang)
		}
	}}))
	mu.Lock()
	defer mu.Unlock()
	if timer != nil {
		timer.Stop()
	}
	// The first answer replaces the guess. One very late answer moves the average only as much as one at the limit.
	if took := int64(min(time.Since(began), limit)); err == nil && !s.usual.CompareAndSwap(int64(firstGuess), took) {
		s.usual.Add((took - s.usual.Load()) / 8)
	}
	<-held
	held = nil
	return err
}
