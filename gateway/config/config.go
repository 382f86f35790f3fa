// Package config reads and checks the TOML file. It knows the gateway's own settings, and decodes
// each plugin's into the type that the caller's table gives for it. It names no plugin, and of this
// module it imports only the contract and the packages settings and stationlist.
package config

import (
	"time"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// Config is a whole, valid configuration, with its defaults filled in.
type Config struct {
	Path     string           `toml:"-"` // of the file that it came from
	Station  plugins.Station  `toml:"station"`
	Spool    Spool            `toml:"spool"`
	Admin    Admin            `toml:"admin"`
	Envelope Envelope         `toml:"envelope"`
	Log      Log              `toml:"log"`
	Reload   Reload           `toml:"reload"`
	Notify   Notify           `toml:"notify"`
	Kinds    map[string]Kind  `toml:"kind"`
	Inputs   map[string]Input `toml:"input"`
	Sinks    map[string]Sink  `toml:"sink"`

	Elements   map[string]plugins.Element `toml:"element"`
	NewDecoder plugins.NewDecoder         `toml:"-"`

	source  *node    // the file as it was written, for Locate
	own     []string // for Guard: the file itself, and the folders of the spool and the sinks
	secrets []string // for Guard: the password and certificate files
}

// SubmitInput is the name of the input for what is handed in by hand.
const SubmitInput = "submit"

// Spool is where bulletins wait, and for how long they stay.
type Spool struct {
	Dir      plugins.Path     `toml:"dir"`
	Keep     plugins.Duration `toml:"keep"`      // how long delivered bulletins stay
	Quota    plugins.Size     `toml:"quota"`     // 0 is none
	Reserve  plugins.Size     `toml:"reserve"`   // disk space left alone; 0 is 5% of the disk, up to 256 MiB
	WhenFull string           `toml:"when_full"` // Pause or DropOldest

	AtReceiver bool `toml:"-"` // what it cannot take waits at a broker, which may also deliver a message twice
}

// Admin is how the daemon is reached.
type Admin struct {
	Listen string       `toml:"listen"` // the page and /metrics; empty turns them off
	Hosts  []string     `toml:"hosts"`  // further names that the page answers to
	Socket plugins.Path `toml:"socket"` // by default admin.sock in the spool's folder
}

// Envelope is what the site says about every envelope.
type Envelope struct {
	Receiver   string            `toml:"receiver"`
	TimeLayout string            `toml:"time_layout"` // written with yyyy MM dd HH mm ss
	Aux        map[string]string `toml:"aux"`
}

// Log is how the daemon logs.
type Log struct {
	Level  string `toml:"level"`  // debug, info, warn or error
	Format string `toml:"format"` // text or json
}

// Reload says whether a change to the file applies by itself.
type Reload struct {
	Watch bool `toml:"watch"`
}

// Kind is how one kind of bulletin is labelled and ranked.
type Kind struct {
	Type     string           `toml:"type"`
	BUFRType string           `toml:"bufr_type"` // replaces Type when the body is BUFR
	Priority int              `toml:"priority"`
	Lifetime plugins.Duration `toml:"lifetime"` // 0 is for ever
}

// Input is the settings that every input has, beside its plugin's own.
type Input struct {
	Type     string            `toml:"type"`
	Allow    []string          `toml:"allow"`    // commands that may change the device
	Aux      map[string]string `toml:"aux"`      // frames added to its bulletins
	Backfill plugins.Duration  `toml:"backfill"` // how far back gaps are fetched; 0 turns that off
	Silence  Silence           `toml:"silence"`
	Encoding string            `toml:"encoding"` // of its text, for showing it; empty leaves that to its plugin

	Plugin plugins.InputConfig `toml:"-"`
	// Stations is a receiving input's list, by id. It is nil if there is none, and is read anew at each reload.
	Stations map[string]stationlist.Station `toml:"-"`
	// Digest changes when any setting that the plugin sees does, or the content of a plugins.File.
	Digest string `toml:"-"`
}

// Sink is the policy that every sink has, beside its plugin's own settings.
type Sink struct {
	Type string `toml:"type"`

	// A pattern is a wildcard for the kind, or is prefixed with kind:, type:, station: or input:.
	Match   []string `toml:"match"`
	Exclude []string `toml:"exclude"`

	Order    string           `toml:"order"` // OldestFirst or FreshFirst
	Delay    plugins.Duration `toml:"delay"`
	Rate     plugins.Size     `toml:"rate"`    // bytes a second; 0 is unlimited
	Window   int              `toml:"window"`  // the most bulletins in flight
	Retry    plugins.Duration `toml:"retry"`   // the longest pause between tries
	Timeout  plugins.Duration `toml:"timeout"` // for opening, and for the next answer
	Compress bool             `toml:"compress"`
	Commands bool             `toml:"commands"`
	Report   plugins.Duration `toml:"report"` // how often the gateway reports on itself; 0 is never

	Bundle     bool                        `toml:"bundle"`
	BundleWait map[string]plugins.Duration `toml:"bundle_wait"` // by kind

	RenameHeaders map[string]string `toml:"rename_headers"`
	AddHeaders    map[string]string `toml:"add_headers"`

	Balance string `toml:"balance"` // Failover, RoundRobin, Random, LeastBusy or Fastest
	Weights []int  `toml:"weights"` // one for each endpoint, for Random

	FallbackFor      string           `toml:"fallback_for"`
	After            plugins.Duration `toml:"after"`
	CountsAsDelivery bool             `toml:"counts_as_delivery"`

	RetryIsSet bool     `toml:"-"` // the site has chosen Retry, so it also limits the pauses after a refusal
	Files      []string `toml:"-"` // the password and certificate files that it names

	Plugin plugins.SinkConfig `toml:"-"`
	// Digest changes when any setting of the sink does, or the content of a plugins.File.
	Digest string `toml:"-"`
}

// The values of when_full, order and balance.
const (
	Pause      = "pause"
	DropOldest = "drop-oldest"

	OldestFirst = "oldest-first"
	FreshFirst  = "fresh-first"

	Failover   = "failover"
	RoundRobin = "round-robin"
	Random     = "random"
	LeastBusy  = "least-busy"
	Fastest    = "fastest"
)

// Default returns the settings that an empty file would give.
func Default() *Config {
	return &Config{
		Station:  plugins.Station{Level: "N"},
		Spool:    Spool{Dir: "/var/lib/stationgate", Keep: plugins.Duration(30 * 24 * time.Hour), WhenFull: Pause},
		Admin:    Admin{Listen: "127.0.0.1:9470"},
		Envelope: Envelope{Receiver: "BABJ", TimeLayout: "yyyy-MM-dd HH:mm:ss"},
		Notify:   defaultNotify(),
		Log:      Log{Level: "info", Format: "text"},
		Kinds: map[string]Kind{
			plugins.Result:          {Type: "CTL_RESULT", Priority: 9},
			plugins.SurfaceHourly:   {Type: "A.0001.0044.R001", Priority: 8},
			plugins.RadiationHourly: {Type: "D.0001.0007.R001", Priority: 8},
			plugins.AcidRain:        {Type: "G.0003.0001.R001", BUFRType: "G.0003.0004.R001", Priority: 6},
			plugins.Metadata:        {Type: "METADATA", Priority: 6},
			plugins.SurfaceMinute:   {Type: "A.0001.0043.R001", Priority: 5},
			plugins.RadiationMinute: {Type: "D.0001.0006.R001", Priority: 5},
			plugins.Other:           {Type: "OTHER", Priority: 3},
			plugins.Status:          {Type: "STATUS", Priority: 1},
			plugins.Report:          {Type: "CTL_REPORT", Priority: 0},
		},
		Inputs: map[string]Input{},
		Sinks:  map[string]Sink{},
	}
}

// DefaultSink returns the defaults of a sink's policy.
func DefaultSink() Sink {
	return Sink{
		Order:   OldestFirst,
		Window:  16384,
		Retry:   plugins.Duration(10 * time.Second),
		Timeout: plugins.Duration(15 * time.Second),
		Balance: Failover,
		After:   plugins.Duration(5 * time.Minute),
	}
}

// Changes is what a reload did, in terms such as "sink province".
type Changes struct {
	Started     []string `json:"started"`
	Restarted   []string `json:"restarted"`
	Stopped     []string `json:"stopped"`
	NeedRestart []string `json:"need_restart"` // settings that stay as they were until the daemon restarts
}

// KeepFixed puts back the settings of old that only a restart can change, and names those that differed.
func (c *Config) KeepFixed(old *Config) (names []string) {
	keep(&names, "spool.dir", old.Spool.Dir, &c.Spool.Dir)
	keep(&names, "admin.listen", old.Admin.Listen, &c.Admin.Listen)
	keep(&names, "admin.socket", old.Admin.Socket, &c.Admin.Socket)
	keep(&names, "log.format", old.Log.Format, &c.Log.Format)
	return names
}

func keep[T comparable](names *[]string, name string, was T, is *T) {
	if *is != was {
		*names, *is = append(*names, name), was
	}
}
