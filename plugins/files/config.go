// Package files is the input that turns the files of a watched folder into bulletins. Of this
// module it imports only the plugin contract, plugins/bulletin and plugins/durable.
//
// Two goroutines do the work. The scanner (scanner.go) finds files that are new or changed, and the
// reader (reader.go) takes each in, whole (whole.go) or cut into bulletins (append.go). A record of
// what was sent of each file is stored together with its bulletins. Change notifications only make
// reading prompt: a sweep, which compares every file with its record, finds whatever they miss.
// Run itself touches no file, so it returns on time even when a share hangs.
package files

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// The values of mode and after.
const (
	Whole  = "whole"
	Append = "append"

	Leave  = "leave"
	Move   = "move"
	Delete = "delete"
)

// Config is the settings of a files input.
type Config struct {
	bulletin.Settings

	Dir         plugins.Path     `toml:"dir"`
	Mode        string           `toml:"mode"` // by default Append if there is a format, else Whole
	Include     []string         `toml:"include"`
	Exclude     []string         `toml:"exclude"`
	IgnoreOlder plugins.Duration `toml:"ignore_older"` // counted back from the first start; 0 ignores nothing
	After       string           `toml:"after"`
	MoveTo      plugins.Path     `toml:"move_to"`
	Quiet       plugins.Duration `toml:"quiet"`    // unchanged for this long, a file without an end marker is whole
	Patience    plugins.Duration `toml:"patience"` // how long to wait for a missing end marker
	Rescan      plugins.Duration `toml:"rescan"`   // 0 is 1 s on a share, and 10 s on a local disk
	MaxSize     plugins.Size     `toml:"max_size"` // of a bulletin

	guard *guard // Copies of a Config share it, so Avoid reaches an input that runs.
}

// NewConfig returns the defaults.
func NewConfig() *Config {
	return &Config{
		After:    Leave,
		Quiet:    plugins.Duration(5 * time.Second),
		Patience: plugins.Duration(2 * time.Minute),
		MaxSize:  plugins.MaxBulletin,
		guard:    &guard{paths: map[string]bool{}, lookups: map[string]*lookup[location]{}},
	}
}

// Validate implements plugins.InputConfig.
func (c *Config) Validate() error {
	errs := []error{c.Settings.Validate(), validatePatterns("include", c.Include), validatePatterns("exclude", c.Exclude)}
	problem := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if c.Dir == "" {
		problem(`dir: required, such as "/srv/isos/Awsnet"`)
	}
	switch mode := strings.ToLower(c.Mode); {
	case !slices.Contains([]string{"", Whole, Append}, mode):
		problem(`mode: %q is neither "whole" nor "append"`, c.Mode)
	case mode == Append && c.Format == "":
		problem(`format: required with mode = "append", one of %s`, strings.Join(bulletin.Formats(), ", "))
	case mode == Whole && c.Format != "":
		problem(`format: has no use with mode = "whole", where a file is one bulletin; remove it, or set mode = "append"`)
	}
	switch after := c.after(); {
	case !slices.Contains([]string{Leave, Move, Delete}, after):
		problem(`after: %q is not one of leave, move, delete`, c.After)
	case after != Leave && c.appends():
		problem(`after: a file that may still grow cannot be moved or deleted; remove this, or set mode = "whole"`)
	case after == Move && c.MoveTo == "":
		problem(`move_to: required with after = "move", such as "/srv/isos/sent"`)
	case after != Move && c.MoveTo != "":
		problem(`move_to: has no use without after = "move"`)
	case after == Move && c.movesInPlace():
		problem(`move_to: is the watched folder itself; name another, or a subfolder of it`)
	}
	if c.appends() && len(c.Include) > 0 && !slices.ContainsFunc(c.Include, func(p string) bool { return !isArchive(p) }) {
		problem(`include: names only compressed files, which cannot be cut into bulletins; remove format to send each whole, or unpack them`)
	}
	if c.Quiet <= 0 {
		problem(`quiet: must be more than 0, or half-written files would be sent; such as "5s"`)
	}
	if c.MaxSize < 1<<10 || c.MaxSize > plugins.MaxBulletin {
		problem("max_size: %v is not between 1 KiB and %v", c.MaxSize, plugins.Size(plugins.MaxBulletin))
	}
	return errors.Join(errs...)
}

// Open implements plugins.InputConfig. It does not look at the folder, which may come later.
func (c *Config) Open(_ context.Context, env plugins.Env) (plugins.Input, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	return &input{config: c, env: env, newWatcher: fsnotify.NewWatcher}, nil
}

func (c *Config) appends() bool { return c.Format != "" }
func (c *Config) after() string { return strings.ToLower(c.After) }

func (c *Config) movesInPlace() bool {
	return filepath.Clean(string(c.MoveTo)) == filepath.Clean(string(c.Dir))
}

// patience returns how long to wait for a missing end marker, which is at least quiet.
func (c *Config) patience() time.Duration { return max(c.Patience, c.Quiet).Std() }

// full returns the path of a file from its path within the folder.
func (c *Config) full(rel string) string { return filepath.Join(string(c.Dir), rel) }
