package plugins

import (
	"context"
	"log/slog"
	"slices"
	"time"
)

// Env is what the gateway tells a plugin as it opens it.
type Env struct {
	Name     string // of the input or sink, from the config
	Station  Station
	Endpoint int  // which of Traits.Endpoints to connect to
	Compress bool // the site has set compress, so envelopes have an Encoding
	Bundle   bool // the site has set bundle, so all envelopes but results are bundles
	Resumes  bool // in a live check: the spool knows how far the input has read
	// Silence returns for how long an input may give nothing before the gateway raises an alarm: the site's
	// setting, or else what it has learnt, or 0 while it knows nothing. Only built-in inputs are given it.
	Silence func() (limit time.Duration, isSet bool)
	Tap     *Tap // shows a line's bytes to `stationgate monitor`; nil except for built-in inputs
	Log     *slog.Logger
	Monitor
}

// Station is the gateway's own identity.
type Station struct {
	ID       string   `toml:"id"`       // IIIII
	Province string   `toml:"province"` // CCCC
	Level    string   `toml:"level"`    // N for national, P for regional
	Also     []string `toml:"also"`     // further stations that this gateway serves
}

// Serves reports whether id is one of the gateway's own stations.
func (s Station) Serves(id string) bool { return id == s.ID || slices.Contains(s.Also, id) }

// Monitor takes what a plugin has to say about its health. Every method is cheap, never blocks,
// and may be called from any goroutine.
type Monitor interface {
	// Alarm shows a problem in the status, with what to do about it, until Clear is called with the
	// same id. It outlasts a reopening. The gateway does the logging, so raise it as often as you like.
	Alarm(id, problem, advice string)
	// Critical is Alarm for a problem under which no data moves. It makes the status critical.
	Critical(id, problem, advice string)
	Clear(id string)
	// Count adds to a counter, such as CountNoise.
	Count(name string, n int)
	// Fail says that the connection broke while no call was under way to return the error from.
	Fail(err error)
}

// Counters that mean the same for every input.
const (
	CountNoise = "noise_bytes" // bytes that belonged to no bulletin
	CountLost  = "lost"        // bulletins that could not wait for the spool, or messages that a broker deleted unread; the gateway raises an alarm
)

// CountWire counts a sink's bytes on the link, in both directions. The gateway keeps its totals for the day and the month.
const CountWire = "wire_bytes"

// Checker is implemented by a config that can say more than Validate can. Check looks at this
// machine (does the folder exist?) and, when live is set, tries the device or the far side too,
// but sends no observation. Its errors read as Validate's do; notes are facts worth telling.
// The gateway starts without it, since ports and folders come and go.
type Checker interface {
	Check(ctx context.Context, env Env, live bool) (notes []string, err error)
}
