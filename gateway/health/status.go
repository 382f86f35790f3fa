package health

import (
	"time"

	"stationgate/gateway/gaps"
)

// Status is the state of the whole gateway at one moment.
type Status struct {
	Station string    `json:"station"`
	Now     time.Time `json:"now"`
	Started time.Time `json:"started"`
	Healthy bool      `json:"healthy"` // the verdict is OK
	Unknown []string  `json:"unknown"` // the inputs and sinks through which no data has been seen to flow yet; "submit" if there are no inputs

	Waiting       int64     `json:"waiting"`                 // bulletins that are owed: for each kind, the longest of the sinks' queues
	LastDelivered time.Time `json:"last_delivered,omitzero"` // by the sink that is furthest behind

	Alarms []Alarm       `json:"alarms"`
	Inputs []InputStatus `json:"inputs"`
	Sinks  []SinkStatus  `json:"sinks"`
	Spool  SpoolStatus   `json:"spool"`
	Series []gaps.Series `json:"series"`

	Network *Network `json:"network,omitempty"` // nil unless it is a receiver
}

// Alarm is a problem that lasts, and what to do about it.
type Alarm struct {
	Source   string    `json:"source"` // "input aws", "sink province", "spool", "config" or "clock"
	ID       string    `json:"id"`     // stable, such as "down", "refused:status", "held" or "silent"
	Problem  string    `json:"problem"`
	Advice   string    `json:"advice"`
	Since    time.Time `json:"since"`
	Severity string    `json:"severity"` // Critical if data stands still while it lasts, or else Warning

	Grown time.Time `json:"grown,omitzero"` // for an alarm about many stations, when the latest of them joined it
}

// InputStatus is the state of one input. Its counts start with the daemon.
type InputStatus struct {
	Name     string           `json:"name"`
	Type     string           `json:"type"`
	State    string           `json:"state"` // Up, Starting, Silent or Down
	Up       bool             `json:"up"`    // it is open
	Accepted int64            `json:"accepted"`
	Repeats  int64            `json:"repeats"`
	Held     int64            `json:"held"`
	Last     time.Time        `json:"last,omitzero"` // when it last gave a new, sound bulletin
	Stale    int64            `json:"-"`             // the repeats and held bulletins since then
	Counters map[string]int64 `json:"counters"`
}

// SinkStatus is the state of one sink. Delivered, Held and Counters start with the daemon.
type SinkStatus struct {
	Name        string           `json:"name"`
	Type        string           `json:"type"`
	State       string           `json:"state"`   // Up, Starting, Stalled or Down
	Up          bool             `json:"up"`      // it is connected
	Removed     bool             `json:"removed"` // no longer in the config, but still owed bulletins
	FallbackFor string           `json:"fallback_for,omitempty"`
	Endpoints   []EndpointStatus `json:"endpoints"`
	Backlog     int64            `json:"backlog"`
	ByKind      map[string]int64 `json:"backlog_by_kind"`
	Oldest      time.Time        `json:"oldest,omitzero"` // when the oldest owed bulletin was accepted
	InFlight    int              `json:"in_flight"`
	Delivered   int64            `json:"delivered"`
	Held        int64            `json:"held"`
	Last        time.Time        `json:"last,omitzero"`   // when it last confirmed one
	Latency     float64          `json:"latency_seconds"` // from acceptance to that confirmation
	Counters    map[string]int64 `json:"counters"`
	Wire        Traffic          `json:"wire,omitzero"`

	Pulled     bool      `json:"-"` // a local program fetches from it
	WorksSince time.Time `json:"-"` // when a connection first had an answer, or nothing to send
	LatencySum float64   `json:"-"` // of all that it has delivered, in seconds
}

// EndpointStatus is the state of one of a sink's connections.
type EndpointStatus struct {
	Name      string `json:"name"`
	Up        bool   `json:"up"`
	Delivered int64  `json:"delivered"`
}

// SpoolStatus is the state of the spool and its disk.
type SpoolStatus struct {
	Dir      string  `json:"dir"`
	Stored   int64   `json:"stored"` // bulletins, delivered ones too
	Held     int64   `json:"held"`
	Bytes    int64   `json:"bytes"`
	Room     int64   `json:"room_bytes"` // what an outage could fill: free space and delivered bulletins
	DaysLeft float64 `json:"days_left"`  // how long Room lasts at the present intake; 0 when not yet known
	Full     bool    `json:"full"`
	Dropped  int64   `json:"dropped"` // undelivered, by when_full = "drop-oldest"
	Damaged  int64   `json:"damaged"` // undelivered, and beyond salvage

	Discarded int64 `json:"discarded"` // held as damaged, and deleted when there was no other room
}

// Sample is one minute of a sink's recent past.
type Sample struct {
	Time      time.Time `json:"time"`
	Sink      string    `json:"sink"`
	Backlog   int64     `json:"backlog"`
	Peak      int64     `json:"peak"`            // the largest backlog within the minute
	Delivered int64     `json:"delivered"`       // within the minute
	Latency   float64   `json:"latency_seconds"` // their mean, from acceptance to confirmation
}
