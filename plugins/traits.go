package plugins

import (
	"io"
	"time"
)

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

// Previewer is an InputConfig that can show what it would make of a file, for "stationgate inspect".
type Previewer interface {
	// Preview visits each bulletin in the file, and tells noise of the bytes that belong to none. A bulletin
	// is valid only during its visit. at is an offset in the file.
	Preview(file io.Reader, name string, changed time.Time, visit func(b Bulletin, at int64) error, noise func(at int64, n int)) error
}
