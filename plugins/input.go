package plugins

import (
	"context"
	"errors"
	"io"
	"time"
)

// MaxBulletin is the largest body that the gateway accepts.
const MaxBulletin = 8 << 20

// The built-in kinds. A site can add its own.
const (
	SurfaceHourly   = "surface-hourly"
	RadiationHourly = "radiation-hourly"
	AcidRain        = "acid-rain"
	Metadata        = "metadata"
	SurfaceMinute   = "surface-minute"
	RadiationMinute = "radiation-minute"
	Other           = "other"
	Status          = "status"
	Result          = "result"
	Report          = "report"
)

// Bulletin is a body and what its input could tell about it. Only Body is required.
//
// The gateway takes a bulletin for a repeat only if it has a time, and an earlier one had the same
// body, time, kind, station, product and correction, and came from the same input, device and file.
type Bulletin struct {
	Body       []byte
	Kind       string        // empty means Other
	Station    string        // empty means the gateway's own
	Regional   bool          // the source says that the station is a regional one
	Observed   time.Time     // zero when it carries no time; it is then never taken for a repeat
	Interval   time.Duration // between the bulletins of its series; set it to have gaps noticed
	Device     string        // tells apart the devices of one station, such as "YTMP,000"
	Product    string        // tells apart equal bodies of one kind and time, such as a file's product
	Correction string        // BBB
	Filename   string        // of the source file
	Path       string        // of the source file, within its watched folder
	Backfill   bool          // fetched from a device's history
	Fault      string        // why it must be held rather than forwarded
	Aux        []Header      // further facts, named without the "aux." prefix

	// NamesSource says that the body, or a standard file name, tells which instrument made it. An equal
	// bulletin is then a repeat whichever input, device or file it comes from.
	NamesSource bool
	// WholeFile says that the body is all of its file, and so replaces an earlier file of that name.
	// A file that is changed and then put back is sent again, although its body has been seen.
	WholeFile bool
}

// InputConfig is the settings of one input.
type InputConfig interface {
	Validate() error
	Open(ctx context.Context, env Env) (Input, error)
}

// Input is an open source of bulletins.
type Input interface {
	// Run reads until ctx ends or the source breaks. It is called once, and Close follows it.
	Run(ctx context.Context, intake Intake) error
	Close() error
}

// Position records how far a source has been read. A nil Value forgets the key.
type Position struct {
	Key   string
	Value []byte
}

// Intake is the way into the spool. Its positions are private to the input's name.
type Intake interface {
	// Accept returns nil once the bulletins and the positions are synced to disk, all or none. Either
	// may be empty. It keeps no reference to them. One call costs one sync, so hand over all that is
	// ready, up to a few MiB. While the spool is full it waits, until ctx ends; a ctx that has
	// already ended still gets one try, so that an input can flush as it stops.
	Accept(ctx context.Context, bulletins []Bulletin, positions []Position) error
	// Positions visits, in key order, the stored positions whose keys start with prefix.
	Positions(prefix string, visit func(Position) error) error
}

// Commander is an Input that can pass a command to its device. It is called while Run runs, one
// command at a time, and must write the line at most once.
type Commander interface {
	// Command returns the device's reply. An error means failure, and may come with a reply.
	Command(ctx context.Context, line string) (reply []byte, err error)
}

// SyncClock is the line that asks a Commander to set its device's clock to the time of writing.
const SyncClock = "@sync-clock"

// Backfiller is an Input that can fetch a device's history. It is called while Run runs.
type Backfiller interface {
	// Backfill asks for the gap, and returns once the device has stopped answering and all that it
	// gave is accepted. That it gave nothing is no error: the gateway sees what is still missing.
	Backfill(ctx context.Context, gap Gap) error
}

// Gap is a run of missing slots in one series. Both ends are missing.
type Gap struct {
	Station, Device, Kind string
	Interval              time.Duration
	From, To              time.Time
}

// ErrUnsupported is returned by an optional method that these settings rule out, such as a
// command to a line that only listens. It promises that nothing was written.
var ErrUnsupported = errors.ErrUnsupported

// InputTraits is what the gateway must know about an input, beyond its bulletins.
type InputTraits struct {
	// Exclusive says that only one program can have the source open, so a live check leaves it to the daemon.
	Exclusive bool
	// Kinds has the kinds that the settings name, by key, such as "kind" or "names.0.kind". The gateway
	// reports those that the site does not have.
	Kinds map[string]string
	// Commands says that the input is a Commander, and which lines only read. A Commander that gives no
	// rules has no such lines, unless it runs as a program of its own: it then has those of docs/downlink.md.
	Commands *CommandRules
	// NoCommands is set when the settings rule commands out. It tells an operator how to get them.
	NoCommands string
	// Encoding is the character encoding that the source's text usually has, such as "gb18030". The input's
	// encoding setting overrides it. Empty means UTF-8.
	Encoding string
	// Zone is the time zone of the source's clock, if that is known.
	Zone *time.Location
}

// InputTraitsOf returns what the optional InputTraits method of a config says. An open Input may have
// that method too, to give Commands that are not known until it is open.
func InputTraitsOf(configOrInput any) InputTraits {
	if t, ok := configOrInput.(interface{ InputTraits() InputTraits }); ok {
		return t.InputTraits()
	}
	return InputTraits{}
}

// CommandRules tells the lines that only read a device from those that may change it. A change runs only
// if its first word, which ends at a comma or a space, is in the input's allow setting.
type CommandRules struct {
	// Reads are regular expressions. A line only reads if one of them matches all of it, in any letter case.
	Reads []string
	// SetsClock is the first word of the command that sets the device's clock. Allowing it allows SyncClock too.
	SetsClock string
}

// PathResolver is a config with relative paths that are not of type Path, such as a setting that may
// also be a URL. SetBase gives it the config file's folder, before Validate is called.
type PathResolver interface {
	SetBase(dir string)
}

// FolderReader is an InputConfig that sends the files of a folder, and so could come upon the gateway's own.
type FolderReader interface {
	// Avoid names what must never be sent. own has the config file and the folders of the spool and the sinks,
	// and secrets has the password and certificate files. It is called after Validate, and again at each reload,
	// when the input may be running. Its errors read as Validate's do.
	Avoid(own, secrets []string) error
}

// Previewer is an InputConfig that can show what it would make of a file, for "stationgate inspect".
type Previewer interface {
	// Preview visits each bulletin in the file, and tells noise of the bytes that belong to none. A bulletin
	// is valid only during its visit. at is an offset in the file.
	Preview(file io.Reader, name string, changed time.Time, visit func(b Bulletin, at int64) error, noise func(at int64, n int)) error
}
