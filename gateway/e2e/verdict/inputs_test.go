package verdict

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func TestAnInputThatStopsIsNotOK(t *testing.T) {
	t.Parallel()
	var faults []fault
	for name, open := range map[string]func(*station) func(bool){"pty": (*station).readPty, "tcp": (*station).readTCP, "files": (*station).readFolder} {
		faults = append(faults,
			fault{name: name + " gives nothing", prepare: giving(open, nothing), within: silence, cause: "input in silent: .*no (new )?bulletin", state: "silent|down"},
			fault{name: name + " repeats a frame", prepare: giving(open, theFirst), within: silence, cause: "input in silent: .*repeats", state: "silent"},
			fault{name: name + " gives damaged frames", prepare: giving(open, damaged), within: silence, cause: "input in silent: .*held", state: "silent", holds: true},
		)
	}
	try(t, append(faults, []fault{
		{name: "pty is unplugged", prepare: (*station).readPty, cause: "input in down: .*does not exist", state: "down"},
		{name: "tcp is unplugged", prepare: (*station).readTCP, cause: "input in down: .*refused", state: "down"},
		{name: "files vanish", prepare: (*station).readFolder, cause: "input in folder: .*no such file", state: "silent|down"},
		{name: "plugin gives nothing", prepare: giving(readPlugin("dead"), nothing), within: silence, cause: "input in silent", state: "silent"},
		{name: "plugin freezes", prepare: readPlugin("frozen"), within: silence, cause: "input in (silent|down)", state: "silent|down"},
		{name: "plugin dies", prepare: readPlugin("dead"), cause: "input in down: .*(exit|killed)", state: "down"},
	}...))
}

func nothing([]byte) []byte  { return nil }
func theFirst([]byte) []byte { return rig.Frame(rig.Station, 0) }

// damaged changes the last digit of the checksum.
func damaged(frame []byte) []byte {
	frame[bytes.LastIndexByte(frame, ',')-1] ^= 1
	return frame
}

// giving is the fault of an input that stays open, and gets something else in place of each frame.
func giving(open func(*station) func(bool), instead func([]byte) []byte) func(*station) func(bool) {
	return func(s *station) func(bool) {
		var broken atomic.Bool
		open(s)
		give := s.give
		s.input += fmt.Sprintf("silence = %q\n", silence)
		s.give = func(frame []byte) {
			if broken.Load() {
				frame = instead(frame)
			}
			if frame != nil {
				give(frame)
			}
		}
		return broken.Store
	}
}

// appendLine loses the line if the file's folder is away.
func appendLine(path string, line []byte) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.Write(append(line, "\r\n"...))
		file.Close()
	}
}

// readFolder makes the input a folder with a growing file. Its fault is that the folder vanishes.
func (s *station) readFolder() func(bool) {
	s.input = "[input.in]\ntype = \"files\"\ndir = \"folder\"\nformat = \"cma\"\nrescan = \"500ms\"\n"
	here, away := s.Mkdir("folder"), s.Path("away")
	s.give = func(frame []byte) { appendLine(here+"/frames.log", frame) }
	return func(broken bool) {
		if broken {
			rig.Must(s.t, os.Rename(here, away))
		} else {
			rig.Must(s.t, os.Rename(away, here))
		}
	}
}

// readPty makes the input a serial line. Its fault is that the adapter is unplugged.
func (s *station) readPty() func(bool) {
	var mu sync.Mutex
	line := rig.NewPty(s.t)
	s.input = line.Input("in") + "max_drift = \"0\"\n"
	s.give = func(frame []byte) {
		mu.Lock()
		defer mu.Unlock()
		// A device sends whether or not anyone listens.
		_ = line.Device.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = line.Device.Write(append(frame, "\r\n"...))
	}
	return func(broken bool) {
		mu.Lock()
		defer mu.Unlock()
		if broken {
			line.Unplug()
		} else {
			line.Replug()
		}
	}
}

// readTCP makes the input a device server. Its fault is that nothing listens at its address.
func (s *station) readTCP() func(bool) {
	var mu sync.Mutex
	var listener net.Listener
	var clients []net.Conn
	addr := rig.Loopback(rig.FreePort())
	s.input = fmt.Sprintf("[input.in]\ntype = \"serial\"\ndevice = \"tcp://%s\"\nformat = \"cma\"\nmax_drift = \"0\"\n", addr)
	s.give = func(frame []byte) {
		mu.Lock()
		defer mu.Unlock()
		for _, c := range clients {
			_, _ = c.Write(append(frame, "\r\n"...)) // the daemon may have gone
		}
	}
	set := func(broken bool) {
		mu.Lock()
		defer mu.Unlock()
		if broken {
			listener.Close()
			for _, c := range clients {
				c.Close()
			}
			return
		}
		l, err := net.Listen("tcp", addr)
		rig.Must(s.t, err)
		listener = l
		go func() {
			for c, err := l.Accept(); err == nil; c, err = l.Accept() {
				mu.Lock()
				clients = append(clients, c)
				mu.Unlock()
			}
		}()
	}
	set(false)
	s.t.Cleanup(func() { set(true) })
	return set
}

func readPlugin(how string) func(*station) func(bool) {
	return func(s *station) func(bool) {
		command, set := s.plugin("input", how)
		if s.input = "[input.in]\ntype = \"plugin\"\n" + command; how == "frozen" {
			s.input += fmt.Sprintf("silence = %q\n", silence)
		}
		s.give = func(frame []byte) { appendLine(s.Path("in"), frame) }
		return set
	}
}

// plugin returns the command of a plugin, and a fault that makes it "dead" or "frozen", however often it is started.
func (s *station) plugin(mode, how string) (command string, set func(bool)) {
	const script = `test -e dead && exit 3; while test -e frozen; do sleep 0.2; done; exec "$0" "$1"`
	return fmt.Sprintf("command = [\"/bin/sh\", \"-c\", %q, %q, %q]\n", script, rig.Rogue(s.t), mode), func(broken bool) {
		signal := syscall.SIGCONT
		if s.mark(how, "", broken); broken {
			signal = map[string]syscall.Signal{"dead": syscall.SIGKILL, "frozen": syscall.SIGSTOP}[how]
		}
		for _, pid := range s.Children() {
			_ = syscall.Kill(pid, signal) // it may have exited
		}
	}
}

// mark writes or removes a file.
func (s *station) mark(name, content string, present bool) {
	if present {
		s.WriteFile(name, []byte(content))
	} else {
		rig.Must(s.t, os.Remove(s.Path(name)))
	}
}
