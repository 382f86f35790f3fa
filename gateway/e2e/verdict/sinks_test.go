package verdict

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"stationgate/gateway/e2e/rig"
)

var quick = fmt.Sprintf("retry = \"300ms\"\ntimeout = %q\n", timeout)

func TestASinkThatStopsIsNotOK(t *testing.T) {
	t.Parallel()
	try(t, append(linkFaults("http", func(s *station) *rig.Link { return s.post(new(atomic.Int32)) }), []fault{
		{name: "http refuses the login", prepare: answering(http.StatusUnauthorized), cause: "sink out refused:.*: .*401", state: "stalled"},
		{name: "http refuses bulletins", prepare: answering(http.StatusTooManyRequests), cause: "sink out refused:.*: .*429", state: "stalled"},
		{name: "http refuses bulletins for good", prepare: answering(http.StatusUnprocessableEntity), holds: true, cause: "sink out all-held", state: "stalled"},
		{name: "http is unavailable", prepare: answering(http.StatusServiceUnavailable), cause: "sink out (down|refused:.*): .*503", state: "down|stalled"},

		{name: "folder cannot be written", prepare: blockFolder("out", ""), cause: "sink out down: .*not a directory", state: "down"},
		{name: "folder is full", prepare: fillFolder, onOpening: true, cause: "sink out refused:.*: .*quota", state: "stalled"},
		{
			name: "idle fallback cannot be written", prepare: blockFolder("spare", "fallback_for = \"out\"\nafter = \"1h\"\n"),
			onOpening: true, warns: true, cause: "sink spare down: .*not a directory", state: "down",
		},
		{name: "reader stops", prepare: pull, within: timeout, cause: "sink out unread", state: "stalled"},

		{name: "plugin dies", prepare: sendToPlugin("dead"), cause: "sink out down: .*(exit|killed)", state: "down"},
		{name: "plugin freezes", prepare: sendToPlugin("frozen"), within: 3 * timeout, cause: "sink out down", state: "down"},
		{name: "plugin says nothing", prepare: pluginIn("hang"), within: 3 * timeout, cause: "sink out down: .*(no answer|hangs)", state: "down"},
		{name: "plugin is refused", prepare: pluginIn("refuse"), cause: "sink out down: .*wrong password", state: "down"},
	}...))
}

// linkFaults are the faults of any sink that connects through a link.
func linkFaults(name string, connect func(*station) *rig.Link) []fault {
	under := func(c rig.Conditions) func(*station) func(bool) {
		return func(s *station) func(bool) {
			link := connect(s)
			return func(broken bool) {
				if !broken {
					link.Heal()
				} else if link.Set(c); c.Refuse {
					link.Reset()
				}
			}
		}
	}
	return []fault{
		{name: name + " is down", prepare: under(rig.Conditions{Refuse: true}), cause: "sink out down", state: "down"},
		{name: name + " says nothing", prepare: under(rig.Conditions{Swallow: rig.Down}), within: timeout, cause: "sink out down", state: "down"},
	}
}

// post makes the sink an HTTP server, which answers with the status unless that is 0.
func (s *station) post(status *atomic.Int32) *rig.Link {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(max(http.StatusOK, int(status.Load())))
	}))
	s.t.Cleanup(server.Close)
	link := rig.NewLink(s.t, server.Listener.Addr().String())
	s.sink = fmt.Sprintf("[sink.out]\ntype = \"http\"\nurls = [\"http://%s/\"]\n", link.Addr) + quick
	return link
}

func answering(refusal int32) func(*station) func(bool) {
	return func(s *station) func(bool) {
		var status atomic.Int32
		s.post(&status)
		return func(broken bool) { status.Store(map[bool]int32{true: refusal}[broken]) }
	}
}

// blockFolder puts a file in place of a sink's folder, which stops root too.
func blockFolder(name, settings string) func(*station) func(bool) {
	return func(s *station) func(bool) {
		if name == "out" {
			s.sink = ""
		}
		s.sink += fmt.Sprintf("[sink.%s]\ntype = \"file\"\ndir = \"share/folder\"\nmin_free = \"1MiB\"\n", name) + quick + settings
		s.Mkdir("share/folder")
		return func(broken bool) {
			if broken {
				rig.Must(s.t, os.Rename(s.Path("share"), s.Path("away")))
			}
			if s.mark("share", "", broken); !broken {
				rig.Must(s.t, os.Rename(s.Path("away"), s.Path("share")))
			}
		}
	}
}

func fillFolder(s *station) func(bool) {
	s.sink += "quota = \"1MiB\"\n" + quick
	return func(broken bool) { s.mark("out/uncollected", string(make([]byte, 1<<20)), broken) }
}

// pull has `stationgate tail` read the sink, until the fault ends that program.
func pull(s *station) func(bool) {
	s.sink = "[sink.out]\ntype = \"pull\"\n" + quick
	stop := func() {}
	set := func(broken bool) {
		if stop(); broken {
			return
		}
		ctx, cancel := context.WithCancel(s.t.Context())
		wait := s.repeat(timeout/4, func() { _ = s.Command(ctx, "tail", "--sink", "out").Run() }) // it fails until the daemon listens
		stop = func() { cancel(); wait() }
	}
	set(false)
	return set
}

func sendToPlugin(how string) func(*station) func(bool) {
	return func(s *station) func(bool) {
		command, set := s.plugin("sink", how)
		// A plugin has to start within the timeout, which takes a while on a busy machine.
		s.sink = fmt.Sprintf("[sink.out]\ntype = \"plugin\"\nretry = \"300ms\"\ntimeout = %q\n", 3*timeout) + command
		return set
	}
}

// pluginIn puts a running plugin in one of its modes.
func pluginIn(mode string) func(*station) func(bool) {
	return func(s *station) func(bool) {
		sendToPlugin("")(s)
		return func(broken bool) { s.mark("mode", mode, broken) }
	}
}
