package host

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"stationgate/plugins/external/protocol"
)

const (
	maxText = 1 << 10 // of anything that a plugin says, once it is cleaned
	// maxNames is how many alarms, and how many counters, a plugin may have.
	maxNames = 64
)

// A quota is how much of the gateway's log and status a plugin may fill.
type quota struct {
	lines *rate.Limiter

	mu       sync.Mutex
	dropped  int // lines, since the last that was logged
	alarms   map[string]bool
	counters map[string]bool
}

func newQuota() *quota {
	return &quota{lines: rate.NewLimiter(rate.Every(time.Minute), 200), alarms: map[string]bool{}, counters: map[string]bool{}}
}

// output logs what a plugin prints, without secrets or control characters, and within its quota.
type output struct {
	log      *slog.Logger
	quota    *quota
	secrets  *strings.Replacer
	throttle *rate.Limiter // in bytes: a flood slows the plugin, not the gateway

	mu      sync.Mutex
	last    string
	crashed bool
}

func newOutput(log *slog.Logger, q *quota, secrets []string) *output {
	var forms []string
	for _, secret := range secrets {
		// A plugin that prints its settings prints them escaped.
		asJSON, _ := json.Marshal(secret) // a string always marshals
		forms = append(forms, secret, strings.Trim(strconv.Quote(secret), `"`), strings.Trim(string(asJSON), `"`))
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		if form != "" {
			pairs = append(pairs, form, "***")
		}
	}
	return &output{log: log, quota: q, secrets: strings.NewReplacer(pairs...), throttle: rate.NewLimiter(1<<20, 4<<20)}
}

// clean returns text as one short, printable line without secrets.
func (o *output) clean(text string) string {
	text = o.secrets.Replace(text[:min(len(text), protocol.MaxLine)])
	if len(text) > maxText {
		text = text[:maxText] + "..."
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text))
}

// exitLine returns the line most likely to explain an exit.
func (o *output) exitLine() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.clean(o.last)
}

func (o *output) logLine(line string) {
	level, message, attrs := parseLine(line)
	if strings.TrimSpace(message) == "" || level < slog.LevelInfo && !o.log.Enabled(context.Background(), level) {
		return
	}
	o.mu.Lock()
	if !o.crashed {
		// A Go program that crashes prints the cause first and then its stack. Most other languages print the cause
		// last.
		o.last, o.crashed = message, strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
	}
	o.mu.Unlock()

	var args []any
	o.quota.mu.Lock()
	allowed := o.quota.lines.Allow()
	if !allowed {
		o.quota.dropped++
	} else if o.quota.dropped > 0 {
		args, o.quota.dropped = []any{"lines_dropped", o.quota.dropped}, 0
	}
	o.quota.mu.Unlock()
	if !allowed {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(attrs)) {
		var value string
		if json.Unmarshal(attrs[key], &value) != nil {
			value = string(attrs[key])
		}
		// The prefix keeps a plugin from forging the gateway's own fields, such as the name of the sink.
		args = append(args, "plugin."+o.clean(key), o.clean(value))
	}
	o.log.Log(context.Background(), level, "plugin: "+o.clean(message), args...)
}

// parseLine reads a line of log/slog's JSON. Any other line is a message as it stands.
func parseLine(line string) (level slog.Level, message string, attrs map[string]json.RawMessage) {
	if !strings.HasPrefix(line, "{") || json.Unmarshal([]byte(line), &attrs) != nil || json.Unmarshal(attrs[slog.MessageKey], &message) != nil {
		return slog.LevelInfo, line, nil
	}
	_ = json.Unmarshal(attrs[slog.LevelKey], &level) // it stays at info
	for _, key := range []string{slog.MessageKey, slog.LevelKey, slog.TimeKey} {
		delete(attrs, key)
	}
	return min(level, slog.LevelError), cmp.Or(message, line), attrs
}

// read logs a stream to its end, where a line may lack its line end.
func (o *output) read(stream io.Reader, claim func(line string) bool) {
	lines := &lineWriter{output: o, claim: claim}
	_, _ = io.Copy(lines, stream) // it ends with the process, one way or another
	_, _ = io.WriteString(lines, "\n")
}

// A lineWriter takes one stream of output, and logs each line that claim does not take.
type lineWriter struct {
	*output
	claim func(line string) bool
	line  []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	const costOfLine = 64
	cost := len(p)
	for piece := range bytes.Lines(p) {
		w.line = append(w.line, piece[:min(len(piece), protocol.MaxLine-len(w.line))]...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		if line := string(w.line); w.claim == nil || !w.claim(line) {
			w.logLine(line)
		}
		w.line, cost = w.line[:0], cost+costOfLine
	}
	// Closing waits for this writer, so it never pauses for long.
	if !w.throttle.AllowN(time.Now(), cost) {
		time.Sleep(100 * time.Millisecond)
	}
	return len(p), nil
}
