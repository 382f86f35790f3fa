// Package values shows what the stored bulletins measured: the newest of each value with a day's curve, or
// all values of a range. It only reads the spool, and is given its decoders, so it knows no format.
//
// Nothing is decoded until someone asks. The answer is then kept for a few minutes, so that a page or a
// scraper that asks again costs only the bulletins that have come since.
package values

import (
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	// keepUnused is how long a view outlasts the last look at it.
	keepUnused = 5 * time.Minute
	// keepAtMost is how long a view is added to. A new one forgets the codes that no longer come.
	keepAtMost = time.Hour
	// largestBody is the largest body that is decoded. It has room for a logger's header and a row.
	largestBody = 128 << 10
)

// Reader answers for one spool. It is safe for concurrent use.
type Reader struct {
	Spool  *spool.Spool
	Config func() *config.Config
	Series func() []gaps.Series
	Status func() health.Status

	mu     sync.Mutex
	kept   *view // of the zero Query; nil while nobody looks
	expiry *time.Timer
}

// Query chooses values. The zero Query takes those that this gateway's own inputs read, but for status bulletins.
type Query struct {
	gaps.Filter          // With a Station, it also takes what other gateways have sent.
	Codes       []string // names or wildcards
}

// IsZero reports whether the query chooses nothing in particular.
func (q Query) IsZero() bool { return q.Filter == gaps.Filter{} && len(q.Codes) == 0 }

// Source is where values come from.
type Source struct {
	Input   string `json:"input"`
	Station string `json:"station"`
	Device  string `json:"device"`
	Kind    string `json:"kind"`
}

// Newest returns the newest of each value. The first few of each source, as many as curves says, have their curve.
func (r *Reader) Newest(q Query, curves int) (Report, error) {
	if !q.IsZero() {
		return r.refresh(newView(r.Config(), q), curves)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if cfg := r.Config(); r.kept == nil || r.kept.config != cfg || time.Since(r.kept.made) > keepAtMost {
		r.kept = newView(cfg, q)
	}
	if r.expiry == nil {
		r.expiry = time.AfterFunc(keepUnused, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.kept = nil
		})
	}
	r.expiry.Reset(keepUnused)
	return r.refresh(r.kept, curves)
}

func (r *Reader) refresh(v *view, curves int) (Report, error) {
	series := r.Series()
	if err := v.update(r.Spool, func() []period { return lastHeard(series, r.Status().Inputs) }); err != nil {
		return Report{}, err
	}
	return v.report(time.Now(), series, curves), nil
}

// chooser picks the bulletins and the values of a query out of the spool's records.
type chooser struct {
	Query
	config   *config.Config
	opener   envelope.Opener
	decoders map[string]plugins.Decoder // by input
}

func newChooser(cfg *config.Config, q Query) chooser {
	return chooser{Query: q, config: cfg, decoders: map[string]plugins.Decoder{}}
}

// search returns a search for the query's kinds. Status bulletins are the largest part of a station's
// data and hold no weather, so they are read only on request.
func (c *chooser) search(from, to int64) spool.Search {
	return spool.Search{From: from, To: to, Kind: func(kind string) bool {
		if c.Kind == "" {
			return kind != plugins.Status && kind != plugins.Result
		}
		return kind != plugins.Result && gaps.Filter{Kind: c.Kind}.Matches(gaps.ID{Kind: kind})
	}}
}

// open returns a record's bulletin, and whether the query takes it. It takes none that is damaged, even once it has been released.
func (c *chooser) open(item spool.Item) (b envelope.Sealed, from Source, chosen bool) {
	b, err := c.opener.Open(item.Record())
	if err != nil || b.Damaged() || b.Misplaced() || len(b.Body) > largestBody || c.Station == "" && !c.isOwn(&b) {
		return b, from, false
	}
	from = Source{Input: b.Input, Station: b.Station, Kind: b.Kind}
	for _, frame := range b.Aux {
		switch frame.Name {
		case "device":
			from.Device = frame.Value
		case "damaged":
			return b, from, false
		}
	}
	return b, from, c.Matches(gaps.ID{Input: from.Input, Station: from.Station, Device: from.Device, Kind: from.Kind})
}

// isOwn reports whether this gateway made the bulletin, rather than received or imported it.
func (c *chooser) isOwn(b *envelope.Sealed) bool {
	if b.Sender != c.config.Station.ID {
		return false
	}
	_, received := c.config.Inputs[b.Input].Receiving()
	return !received
}

// hasInput reports whether this gateway now has an input of that name.
func (c *chooser) hasInput(name string) bool {
	_, configured := c.config.Inputs[name]
	return configured || name == config.SubmitInput
}

// decode returns the chosen values of a bulletin, which are valid until the next call.
func (c *chooser) decode(b *envelope.Sealed) []plugins.Value {
	if c.config.NewDecoder == nil {
		return nil
	}
	input := b.Input
	if !c.hasInput(input) {
		input = "" // Other gateways may have any number of names for their inputs.
	}
	if c.decoders[input] == nil {
		c.decoders[input] = c.config.NewDecoder(c.config.Inputs[input].Plugin, c.config.ElementsOf(input))
	}
	values := c.decoders[input](b.Body)
	for i := range values {
		for _, text := range [...]*string{&values[i].Code, &values[i].Unit, &values[i].Text, &values[i].Quality} {
			if !utf8.ValidString(*text) {
				*text = config.Decode(c.config.EncodingOf(input), []byte(*text))
			}
		}
	}
	if len(c.Codes) == 0 {
		return values
	}
	return slices.DeleteFunc(values, func(v plugins.Value) bool {
		return !slices.ContainsFunc(c.Codes, func(code string) bool { return gaps.Filter{Device: code}.Matches(gaps.ID{Device: v.Code}) })
	})
}
