package daemon

import (
	"bytes"
	"sync"
)

const recentBytes = 256 << 10

// recentLog keeps the end of the log for `stationgate diagnose`, wherever stderr leads.
type recentLog struct {
	mu   sync.Mutex
	text []byte
}

func (l *recentLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.text = append(l.text, line...); len(l.text) > recentBytes {
		_, newer, _ := bytes.Cut(l.text[len(l.text)-recentBytes/2:], []byte("\n"))
		l.text = append(l.text[:0], newer...)
	}
	return len(line), nil
}

func (l *recentLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}
