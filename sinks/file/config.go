// Package file is the sink that writes to a folder: one file for each bulletin, for systems that
// exchange files, or JSON lines that keep the envelope. It takes commands from a drop folder.
// Of this module it imports only the contract and packages durable and naming.
package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
	"stationgate/sinks/internal/naming"
)

// The values of format.
const (
	Files = "files"
	JSONL = "jsonl"
)

// Config is the settings of a file sink.
type Config struct {
	Dir        plugins.Path `toml:"dir"`         // a template
	Format     string       `toml:"format"`      // Files or JSONL
	Roll       plugins.Size `toml:"roll"`        // the size at which a JSON lines file is put aside
	Quota      plugins.Size `toml:"quota"`       // for the files in Dir; 0 is none
	MinFree    plugins.Size `toml:"min_free"`    // 0 is 10% of the disk, up to 512 MiB
	CommandDir plugins.Path `toml:"command_dir"` // by default "commands" in the root of Dir
}

// NewConfig returns the defaults.
func NewConfig() *Config { return &Config{Format: Files, Roll: 64 << 20} }

// Validate reports every setting that is wrong.
func (c *Config) Validate() error {
	var errs []error
	switch folder, err := naming.ParseFolder(string(c.Dir)); {
	case c.Dir == "":
		errs = append(errs, errors.New("dir: required, such as /var/lib/stationgate/outbox"))
	case err != nil:
		errs = append(errs, fmt.Errorf("dir: %w", err))
	case folder.Varies() && c.Dir.Root() == "/":
		errs = append(errs, errors.New("dir: must start with a folder that has no placeholder, as in /srv/archive/{IIIII}"))
	case folder.Varies() && strings.Contains(string(c.CommandDir), "{"):
		errs = append(errs, errors.New("command_dir: takes no placeholders; name one folder"))
	case filepath.Clean(c.commandDir()) == filepath.Clean(string(c.Dir)):
		errs = append(errs, errors.New("command_dir: must differ from dir, or bulletins would be run as commands"))
	}
	if c.Format != Files && c.Format != JSONL {
		errs = append(errs, fmt.Errorf("format: %q is not %q or %q", c.Format, Files, JSONL))
	}
	if c.Roll < 1<<10 {
		errs = append(errs, fmt.Errorf(`roll: %v is less than 1 KiB; give a unit, as in "64MiB"`, c.Roll))
	}
	if c.Quota != 0 && c.Quota < block {
		errs = append(errs, fmt.Errorf(`quota: %v holds no file; give a unit, as in "2GiB"`, c.Quota))
	}
	return errors.Join(errs...)
}

// Traits says that the sink can bring commands, and which kinds it must be asked to take.
func (c *Config) Traits() (traits plugins.Traits) {
	if isTemplate := c.Dir.Root() != c.Dir; isTemplate || c.Format == Files {
		traits = plugins.Traits{OnRequest: naming.NotObservations(), OwnResults: !isTemplate}
	}
	traits.Commands = true
	return traits
}

func (c *Config) commandDir() string {
	return cmp.Or(string(c.CommandDir), filepath.Join(string(c.Dir.Root()), "commands"))
}

// Check says whether the folder can be written to, and how much room it has. When live, it tries a hidden file.
func (c *Config) Check(_ context.Context, env plugins.Env, live bool) ([]string, error) {
	var notes []string
	root := string(c.Dir.Root())
	dir, err := nearest(root)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(dir)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("dir: %w", err)
	case !info.IsDir():
		return nil, fmt.Errorf("dir: %s is a file; name a folder", dir)
	case dir != root:
		notes = append(notes, fmt.Sprintf("%s does not exist yet, and will be made", root))
	}
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return notes, fmt.Errorf("dir: cannot write in %s: %w; let the gateway's user write there", dir, err)
	}
	if c.Format == Files && !strings.Contains(string(c.Dir), "{dd}") && isFAT(dir) {
		notes = append(notes, fatLimit+", which is nine days of minutes. Unless they are collected sooner, "+fatMend)
	}
	if !live {
		return notes, nil
	}
	room, err := (&space{dir: dir, minFree: int64(c.MinFree)}).onDisk()
	if err == nil && room.bytes < block {
		err = room.full
	} else if err == nil {
		err = tryFile(dir, naming.HiddenPrefix(env)+"check-")
	}
	if err != nil {
		return notes, fmt.Errorf("dir: %w", err)
	}
	return append(notes, fmt.Sprintf("the disk has room for %v", plugins.Size(room.bytes))), nil
}
