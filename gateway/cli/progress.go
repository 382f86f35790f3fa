package cli

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

// showProgress keeps a line on a terminal up to date with what describe says, from another
// goroutine, until stop is called. Short work shows nothing.
func showProgress(describe func() string) (stop func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	const clearLine = "\r\x1b[K"
	done := make(chan struct{})
	go func() {
		for start, erase := time.Now(), ""; ; erase = clearLine {
			select {
			case <-time.After(400 * time.Millisecond):
				fmt.Fprintf(os.Stderr, "%s%s, %s", clearLine, describe(), roughDuration(time.Since(start)))
			case <-done:
				fmt.Fprint(os.Stderr, erase)
				done <- struct{}{}
				return
			}
		}
	}()
	return func() { done <- struct{}{}; <-done }
}

// working is showProgress for work that has no count to show.
func working(what string) (stop func()) { return showProgress(func() string { return what }) }

// countProgress shows how many bulletins are done, unless they are scrolling by anyway.
func countProgress(verb string, show bool) (done *atomic.Int64, stop func()) {
	done = new(atomic.Int64)
	if !show {
		return done, func() {}
	}
	return done, showProgress(func() string { return verb + " " + counted(done.Load(), "bulletin") })
}
