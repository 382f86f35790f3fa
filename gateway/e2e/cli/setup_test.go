package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	"stationgate/gateway/e2e/rig"
)

func TestCheckGivesThePlaceAndTheMend(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, "[input.aws]\ntype = 'serial'\ndevice = 'ttyUBS0'\nformat = 'cma'\nbuad = 9600\n"+archive)
	for _, command := range []string{"check", "run"} {
		expect(t, d.Run(command), 1, d.Config+`:5: input.aws.buad: unknown setting; did you mean "baud"?`)
	}
	d.WriteConfig("[input.aws]\ntype = 'serial'\ndevice = 'ttyUBS0'\nformat = 'cma'\n[input.isos]\ntype = 'files'\ndir = 'absent'\n" + archive)
	expect(t, d.Run("check"), 1, d.Config+":3: input.aws.device: ", "ttyUBS0", d.Config+":7: input.isos.dir: ", d.Path("absent"), "ok     sink archive")
	expect(t, d.Run("check", "--liev"), 1, `did you mean "--live"?`)
	expect(t, d.Run("check", "--config", "absent.toml"), 1, "stationgate init")
}

func TestConfigSavedByNotepadRuns(t *testing.T) {
	t.Parallel()
	text := strings.ReplaceAll("[station]\nid = 57494 # 武汉\nprovince = 'bcwh'\n[spool]\ndir = 'spool'\n[admin]\nlisten = ''"+archive, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	rig.Must(t, err)
	for _, saved := range []string{"\ufeff" + text, wide} {
		d := rig.NewDaemon(t, archive)
		d.WriteFile(d.Config, []byte(saved))
		expect(t, d.Run("check"), 0, "station 57494 of BCWH")
		submitFrames(d.Start(), 0, 1)
		if got := column(t, archived(t, d), "CCCC"); fmt.Sprint(got) != "[BCWH]" {
			t.Errorf("delivered %v", got)
		}
	}
}

func TestLiveCheckTriesEverythingAndSendsNothing(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, deadBroker()+"[input.isos]\ntype = 'files'\ndir = 'in'\n"+archive)
	d.WriteFile("in/a.txt", []byte("a"))
	d.WriteFile("in/b.txt", []byte("b"))
	expect(t, d.Run("check"), 0)
	r := d.Run("check", "--live")
	expect(t, r, 1, "FAILED sink province", d.Config+":4: sink.province.urls: ", "would send 2 files")
	if _, err := os.Stat(d.Path("out/archive.jsonl")); err == nil || strings.Contains(r.Stdout+r.Stderr, "hunter2") {
		t.Errorf("it wrote to a sink, or showed the password: %+v", r)
	}
}

func TestLiveCheckLeavesTheRunningDaemonsLineAlone(t *testing.T) {
	t.Parallel()
	d := started(t, rig.NewPty(t).Input("aws")+archive)
	expect(t, d.Run("check", "--live"), 0, "the running daemon has this line open")
}

func TestInitWritesAConfigThatWorks(t *testing.T) {
	t.Parallel()
	d, line := rig.NewDaemon(t, archive), rig.NewPty(t)
	flags := []string{"init", "--station", "57494", "--province", "BCWH", "--device", line.Path, "--outbox", `out "box"`, "--spool", "spool"}
	expect(t, d.Run(flags...), 1, "exists", "--force")

	shipped, err := os.ReadFile(rig.Root() + "/configs/stationgate.toml")
	rig.Must(t, err)
	d.WriteFile(d.Config, shipped)
	expect(t, d.Run("init", "--station", "57494"), 1, "--province", "--amqp")
	expect(t, d.Run(append(flags, "--baud", "9601")...), 1, "baud", "nothing was written")
	expect(t, d.Run(flags...), 0, "Wrote "+d.Config)
	if info, err := os.Stat(d.Config); err != nil || info.Mode() != 0o640 {
		t.Errorf("the config is %v, %v", info.Mode(), err)
	}

	written, err := os.ReadFile(d.Config)
	rig.Must(t, err)
	d.WriteConfig(string(written)) // adds only that there is no page
	d.Start().WaitUp()
	line.WriteLine(rig.Frame(rig.Station, 0))
	d.WaitStatus("a delivery", func(s rig.Status) bool { return s.Sink("outbox").Delivered == 1 })
}

func TestInitAsksOnATerminalAndKeepsThePasswordOutOfSight(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	s := onTerminal(t, d, "init", "--force", "--spool", "spool")
	s.answer("Station number", "57494")
	s.answer("Province", "bcwh")
	s.answer("Where do bulletins come from?", "files")
	s.answer("Folder in which", d.Mkdir("in"))
	s.answer("Format of files", "")
	s.answer("Any other input?", "")
	s.answer("Where are bulletins to go?", "amqp")
	s.answer("RabbitMQ URL", "amqps://mq.example:5671/")
	s.answer("Its user", "")
	rig.Eventually(t, "the echo to stop", func() bool {
		modes, err := unix.IoctlGetTermios(int(s.terminal.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ECHO == 0
	})
	s.answer("Its password", "hunter2")
	s.answer("Anywhere else?", "")
	r := s.finish()
	if expect(t, r, 0, "Kept the old file"); strings.Contains(r.Stdout, "serial port") {
		t.Errorf("it lists the ports, and needs none:\n%s", r.Stdout)
	}
	config, _ := os.ReadFile(d.Config)
	password, _ := os.ReadFile(d.Path("broker.password"))
	if strings.Contains(r.Stdout+string(config), "hunter2") || string(password) != "hunter2\n" {
		t.Errorf("the screen:\n%s\nthe config:\n%s\nthe password file: %q", r.Stdout, config, password)
	}
	expect(t, d.Run("check"), 0, "station 57494 of BCWH, 1 input, 1 sink")
}

func TestManualAndVersion(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	expect(t, d.Run("version"), 0, "stationgate ", "linux/")
	d.MustRun("man", "man1")
	page, err := os.ReadFile(d.Path("man1/stationgate-resend.1"))
	if err != nil || !strings.Contains(string(page), "via") {
		t.Errorf("got %s, %v", page, err)
	}
}
