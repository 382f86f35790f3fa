package plugins

import (
	"slices"
	"time"
)

// Field is one of the 22 CTS2.0 headers.
type Field int

// The headers, in the order in which they stand in every envelope.
const (
	UUID Field = iota
	DataID
	Type
	Length
	Priority
	SendTime
	Sender
	MQSendTime
	Filename
	IIIII
	OBSTime
	CCCC
	Receiver
	BatchID
	LifeCycle
	Checksum
	Version
	BBB
	AuxLength
	Ticket
	FilePath
	TaskState

	// Fields is how many there are.
	Fields = iota
)

var fieldNames = [Fields]string{
	"UUID", "DataID", "Type", "Length", "Priority", "SendTime", "Sender", "MQ_SendTime", "Filename", "IIIII", "OBSTime",
	"CCCC", "Receiver", "batchID", "lifeCycle", "checksum", "version", "BBB", "aux_length", "Ticket", "filePath", "TaskState",
}

// String returns the header's name as CTS2.0 spells it.
func (f Field) String() string { return fieldNames[f] }

// FieldNamed finds a header by its CTS2.0 name.
func FieldNamed(name string) (Field, bool) {
	i := slices.Index(fieldNames[:], name)
	return Field(max(i, 0)), i >= 0
}

// AuxPrefix starts the name of each header that carries an aux frame.
const AuxPrefix = "aux."

// TimeLayout is how times are written in headers, in UTC, unless the site says otherwise.
// The two send times add milliseconds.
const TimeLayout = "2006-01-02 15:04:05"

// Header is a named value that travels beside a body.
type Header struct {
	Name, Value string
}

// Envelope is a bulletin ready to leave.
type Envelope struct {
	// Headers go out just as they are: the 22 in Field order, then aux frames and any that the site
	// adds. The site may have renamed them, so read them with Get. Values are valid UTF-8.
	Headers []Header
	Body    []byte

	// Minute is OBSTime as yyyyMMddHHmm, for an envelope from another maker whose batchID is something else.
	Minute string

	Kind     string
	Level    string        // N or P, for the routing key
	Input    string        // the name of the input that it came from
	TTL      time.Duration // the time that it has left to live; 0 is for ever
	Encoding string        // "gzip" when Body is compressed; Length and checksum describe the original
	Attempt  *Attempt      // see Withdrawn
	// Bundle says that Body is a bundle, which only a sink with Traits.Bundles is given. The headers then have only
	// an id, the priority and the values of BundlePlaceholders, and are not sent.
	Bundle bool
}

// NewEnvelope returns an envelope whose 22 headers are named and empty.
func NewEnvelope(kind string, body []byte) Envelope {
	e := Envelope{Headers: make([]Header, Fields), Kind: kind, Body: body}
	for f, name := range fieldNames {
		e.Headers[f].Name = name
	}
	return e
}

// Get returns a header's value, whatever it has been renamed to.
func (e *Envelope) Get(f Field) string { return e.Headers[f].Value }

// Set changes a header's value.
func (e *Envelope) Set(f Field, value string) { e.Headers[f].Value = value }
