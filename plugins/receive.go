package plugins

import "context"

// Message is what a broker delivered. It should hold a bulletin in its envelope, but nothing in it has been checked.
type Message struct {
	Headers  []Header
	Body     []byte
	Encoding string  // the transport's content encoding, such as "gzip"
	Key      string  // the routing key, or the record's key
	From     Address // what Key says of the sender
}

// Address is a station's place in a network. A part that is not known is empty.
type Address struct{ Province, Level, Station string }

// MessageIntake is the way into the spool for messages that already have envelopes. The Intake that a
// built-in input is given implements it.
type MessageIntake interface {
	// AcceptMessages returns nil once all the messages are synced to disk, and only then may they be
	// acknowledged. A message that is damaged is held, and is no error. Like Intake.Accept, it costs one
	// sync, waits while the spool is full, and keeps no reference to what it is given.
	AcceptMessages(ctx context.Context, messages []Message) error
}

// Receiving is the settings that every input which reads from a broker has. Embed it in the config.
// The gateway acts on them, and the input need not.
type Receiving struct {
	List   Path `toml:"list"`   // the stations that are expected, with their provinces
	Repair bool `toml:"repair"` // ask stations for what was lost on the way
}

func (r Receiving) receiving() Receiving { return r }

// ReceivingOf returns the Receiving that a config embeds. ok is false for an input that makes its own bulletins.
func ReceivingOf(config InputConfig) (r Receiving, ok bool) {
	embeds, ok := config.(interface{ receiving() Receiving })
	if ok {
		r = embeds.receiving()
	}
	return r, ok
}

// CommandSender is an Input that can send a command down to a station, through the broker that it reads.
type CommandSender interface {
	// SendCommand returns nil once the broker has stored the command. It publishes at most once.
	SendCommand(ctx context.Context, to Address, headers []Header, line string) error
}
