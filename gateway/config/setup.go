package config

import (
	"context"
	"time"
)

// Setup is what "stationgate init" and "stationgate probe" know of the built-in plugins.
type Setup struct {
	Offers  []Offer
	Example string // of init, with the offers' flags
	// Probe finds the input that suits a device. The draft has no name yet.
	Probe func(context.Context, ProbeRequest) (*Draft, error)
}

// ProbeRequest says where to look for a device, and how.
type ProbeRequest struct {
	Device     string
	Baud       int // 0 tries the usual speeds
	Addresses  []string
	Listen     time.Duration
	ListenOnly bool
	Say        func(text string)
}

// An Offer is a section that init can write.
type Offer struct {
	Section   string // such as "input.aws"
	Type      string
	Title     string     // for a list to choose from
	Questions []Question // An answer to the first chooses the offer.
	OnPort    bool       // that answer is a serial port, which can be probed
	// Finish adds the defaults and hints that suit the answers. It may be nil.
	Finish func(d *Draft, station string)
}

// A Question is one setting of an offer.
type Question struct {
	Key        string
	Flag, Help string // with no Flag, it is only asked. Offers may share one
	Ask        string // with none, it is asked only when the setting is wrong or missing
	Shape      Shape
	Choices    []string          // if set, the answer must be one of them
	When       func(*Draft) bool // if set, it says whether the earlier answers leave the question open
	File       string            // for a Password: the file beside the config in which it is kept
}

// Shape says how an answer becomes a value.
type Shape int

// The shapes.
const (
	Text     Shape = iota
	Number         // a whole number
	Place          // a path, which counts from the working folder
	Escaped        // text in which \r or \x02 stands for a control byte
	List           // several texts; a flag separates them by commas, or is repeated
	Repeated       // several texts that may hold commas
	Password       // not shown, and not written into the config
	Switch         // no value: the flag only chooses the offer
)
