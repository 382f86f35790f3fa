package line

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

// lookEvery is the least time between two looks for other programs.
const lookEvery = 2 * time.Second

// guarded is a local port that raises an alarm while another program has it open too. Locks do not keep out
// a program that came first, or one that root runs. It looks before it reads, and so needs no timer.
type guarded struct {
	tty
	options *Options
	env     plugins.Env
	modes   [3]uint32 // as they were set
	looked  time.Time
	shared  bool
}

func (o *Options) guard(port Port, env plugins.Env) Port {
	t, local := port.(tty)
	if !local {
		return port
	}
	// Starting out as shared makes the first look a thorough one.
	return &guarded{tty: t, options: o, env: env, modes: t.modes(), shared: true}
}

func (g *guarded) Read(p []byte) (int, error) {
	if time.Since(g.looked) >= lookEvery {
		if modes := g.tty.modes(); modes != g.modes && modes != [3]uint32{} {
			return 0, errors.New("another program has changed its settings")
		}
		g.look()
		g.looked = time.Now()
	}
	return g.tty.Read(p)
}

func (g *guarded) look() {
	reader := g.hasOtherReader()
	if !reader && !g.shared {
		return
	}
	device, names := g.options.Device, g.options.OtherUsers()
	if !reader && len(names) == 0 && !g.looked.IsZero() {
		time.Sleep(50 * time.Millisecond) // It may be between two reads.
		reader = g.hasOtherReader()
	}
	switch g.shared = reader || len(names) > 0; {
	case len(names) > 0:
		g.env.Alarm("shared", fmt.Sprintf("%s is also open in %s, which may take its bytes", device, strings.Join(names, " and ")), StopOthers)
	case reader:
		g.env.Alarm("shared", fmt.Sprintf("another program, which this user cannot see, is reading %s and takes its bytes", device),
			"`sudo stationgate check` names it; "+StopOthers)
	default:
		g.env.Clear("shared")
	}
}

// modes returns the settings that decide how bytes are read, or zeros once the line is hung up.
func (t tty) modes() (modes [3]uint32) {
	_ = control(t.File, func(fd int) error { // the next Read meets the error again
		set, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err == nil {
			modes = [3]uint32{set.Cflag, set.Iflag, set.Lflag}
		}
		return err
	})
	return modes
}

// hasOtherReader reports whether a process waits in a read of the port. Such a process holds the terminal's
// read lock, and Linux refuses even an empty non-blocking read while it does. No read of ours may be under way.
func (t tty) hasOtherReader() bool {
	return errors.Is(control(t.File, func(fd int) error {
		_, err := unix.Read(fd, nil)
		return err
	}), unix.EAGAIN)
}

// OtherUsers names the programs that have a local port open, as far as this user may see them. It leaves out
// this program, whose copies respect each other's lock, and the one that plays a pseudo-terminal's device.
func (o *Options) OtherUsers() (names []string) {
	device, err := filepath.EvalSymlinks(o.Device)
	port, statErr := os.Stat(device)
	if err != nil || statErr != nil || port.Mode()&os.ModeCharDevice == 0 {
		return nil
	}
	self, _ := os.ReadFile("/proc/self/comm")
	processes, _ := os.ReadDir("/proc") // without /proc, nobody can be named
	for _, process := range processes {
		if _, err := strconv.Atoi(process.Name()); err != nil {
			continue
		}
		// Links are compared by name first, since a stat of just any open file can hang on a network share.
		dir := "/proc/" + process.Name()
		files := openFiles(dir)
		opened, err := os.Stat(files[device])
		playsDevice := strings.HasPrefix(device, "/dev/pts/") && slices.ContainsFunc([]string{"/dev/ptmx", "/dev/pts/ptmx"}, func(master string) bool { return files[master] != "" })
		if err != nil || !os.SameFile(opened, port) || playsDevice {
			continue
		}
		if name, err := os.ReadFile(dir + "/comm"); err == nil && !bytes.Equal(name, self) {
			names = append(names, fmt.Sprintf("%s (process %s)", bytes.TrimSpace(name), process.Name()))
		}
	}
	return names
}

// openFiles maps the names of the devices that a process has open to their links under /proc.
func openFiles(process string) map[string]string {
	files := map[string]string{}
	descriptors, _ := os.ReadDir(process + "/fd") // only its own user and root may look
	for _, fd := range descriptors {
		link := process + "/fd/" + fd.Name()
		if name, _ := os.Readlink(link); strings.HasPrefix(name, "/dev/") {
			files[name] = link
		}
	}
	return files
}
