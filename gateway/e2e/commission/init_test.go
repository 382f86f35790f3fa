package commission

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func initWith(d *rig.Daemon, flags ...string) rig.Result {
	return d.Run(append([]string{"init", "--force", "--station", rig.Station, "--province", rig.Province, "--spool", "spool"}, flags...)...)
}

func wrote(t *testing.T, d *rig.Daemon, phrases ...string) string {
	t.Helper()
	text, err := os.ReadFile(d.Config)
	rig.Must(t, err)
	expect(t, rig.Result{Stdout: string(text)}, 0, phrases...)
	return string(text)
}

// A session is init on a terminal.
type session struct {
	*screen
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File
	seen     int // how much of the screen earlier questions took
}

func initOnTerminal(t *testing.T, d *rig.Daemon, flags ...string) *session {
	s := &session{screen: newScreen(t), t: t, cmd: command(t, d, append([]string{"init", "--force", "--spool", "spool"}, flags...)...)}
	var err error
	s.terminal, err = pty.Start(s.cmd)
	rig.Must(t, err)
	t.Cleanup(func() { s.terminal.Close() })
	go io.Copy(s.screen, s.terminal) //nolint:errcheck // it ends in an error, when the command does
	return s
}

// talk takes what must appear next and the answer to it, in turn.
func (s *session) talk(turns ...string) {
	s.t.Helper()
	for i := 0; i < len(turns); i += 2 {
		rig.Eventually(s.t, turns[i], func() bool { return strings.Contains(s.String()[s.seen:], turns[i]) })
		s.seen += strings.Index(s.String()[s.seen:], turns[i]) + len(turns[i])
		_, err := s.terminal.WriteString(turns[i+1] + "\n")
		rig.Must(s.t, err)
	}
}

func TestInitKeepsTheFormatOfAFolder(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	d.WriteFile("in/a.dat", []byte("\"TOA5\",\"s\",\"CR1000\",\"1\",\"v\",\"p\",\"1\",\"Min\"\n\"TIMESTAMP\",\"RECORD\",\"T\"\n\"TS\",\"RN\",\"C\"\n\"\",\"\",\"Avg\"\n\"2020-01-01 12:00:00\",1,2.5\n"))
	expect(t, initWith(d, "--folder", "in", "--format", "toa5", "--outbox", "out"), 1, "timezone: required", "nothing was written")
	expect(t, initWith(d, "--folder", "in", "--format", "toa5", "--timezone", "+02:00", "--outbox", "out"), 0)
	d.WriteConfig(wrote(t, d))
	d.Start().WaitStatus("the row", func(s rig.Status) bool { return s.Input("folder").Accepted == 1 })
	expect(t, d.Run("list"), 0, "2020-01-01 10:00:00")
}

func TestInitRefusesAFlagThatItWouldDrop(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	for want, flags := range map[string][]string{
		"--baud has no use without --device":                   {"--folder", "in", "--baud", "4800"},
		"--dialect has no use without --device":                {"--folder", "in", "--dialect", "plain"},
		"--probe has no use without --device":                  {"--probe"},
		"--timezone has no use without --device or --folder":   {"--timezone", "UTC"},
		"--topic has no use without --kafka":                   {"--topic", "obs"},
		"--password-file has no use without --amqp or --kafka": {"--password-file", "p", "--http", "http://127.0.0.1:1/"},
		"input.aws.baud: ":                                     {"--device", "tty", "--baud", "0"},
	} {
		expect(t, initWith(d, append(flags, "--outbox", "out")...), 1, want, "nothing was written")
	}
	expect(t, initWith(d, "--device", "tty", "--folder", "in", "--format", "nmea", "--outbox", "out"), 0, "--format is taken for the first input, and not for [input.folder]")
}

func TestInitWritesEveryFormatDialectAndSink(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	for want, flags := range map[string]string{
		"format = 'gts'": "--format gts", "format = 'bufr'": "--format bufr", "format = 'nmea'": "--format nmea", "format = 'lines'": "--format lines",
		"timezone = 'UTC'": "--format toa5 --timezone UTC", `end = "\u0003"`: `--format custom --end \x03`, "requests = ['0R1', '0R2']": "--format wxt --request 0R1 --request 0R2",
		"dialect = 'plain'": "--dialect plain", "dialect = 'terminal'": "--dialect terminal", "devices = ['YTMP,000']": "--dialect addressed --address YTMP,000",
		"parity = 'even'\ndata_bits = 7": "--parity even --data-bits 7",
	} {
		expect(t, initWith(d, append(strings.Fields(flags), "--device", "tty", "--pull")...), 0)
		wrote(t, d, want)
	}
	d.WriteFile("secret", []byte("hunter2\n"))
	expect(t, initWith(d, strings.Fields(`--amqp amqp://127.0.0.1:1/ --kafka 127.0.0.1:1 --password-file secret --outbox out --http http://127.0.0.1:1/a,b
		--ftp ftp://127.0.0.1:1/in --ftp-username a --ftp-password-file secret --sftp sftp://127.0.0.1:1/in --sftp-username b --sftp-password-file secret
		--pull --plugin /bin/true --plugin -v`)...), 0)
	wrote(t, d, "'amqp'", "'kafka'", "'file'", "'ftp'", "'sftp'", "'pull'", "command = ['/bin/true', '-v']", "type = 'http'\nurls = ['http://127.0.0.1:1/a,b']\n\n")
}

func TestInitChecksEachAnswerAndKeepsTheOthers(t *testing.T) {
	t.Parallel()
	d, line := rig.NewDaemon(t, archive), rig.NewPty(t)
	d.Mkdir("in")
	s := initOnTerminal(t, d, "--topic", "obs")
	s.talk("Station number", "", "required", rig.Station, "Province", "Hubei", "not four letters", "bcwh",
		"Where do bulletins come from?", "1", "Serial port", "ttyUBS0", "Keep it all the same?", "", "Serial port", line.Path, "Probe it?", "n",
		"Its speed", "9601", "is not one of", "4800", "Its parity", "", "Its format", "cmaa", `did you mean "cma"?`, "",
		"How to poll it", "addressed", "Their addresses", "YTMP", "does not suit", "YTMP,000 YHMS,000",
		"Any other input?", "files", "Folder in which", "in", "Format of files", "toa5", "Time zone", "", "timezone: required", "Mars", "Time zone", "+02:00",
		"Any other input?", "", "Where are bulletins to go?", "", "is not in the list", "https", `did you mean "http"?`, "http",
		"URL to post to", "obs.example", "entry 1", "http://127.0.0.1:1/", "Its user", "",
		"Anywhere else?", "pull", "Anywhere else?", "")
	s.await(t, "--topic has no use without --kafka, and is left out", "Wrote ")
	rig.Must(t, s.cmd.Wait())
	wrote(t, d, "id = '57494'", "baud = 4800", "devices = ['YTMP,000', 'YHMS,000']", "timezone = '+02:00'", "urls = ['http://127.0.0.1:1/']", "[sink.pull]")
	expect(t, d.Run("check"), 0, "2 inputs, 2 sinks")
}

func TestInitWritesAModbusInputWithoutAProbe(t *testing.T) {
	t.Parallel()
	d, line := rig.NewDaemon(t, archive), plugIn(t, unix.B19200, simulator.Options{Instrument: simulator.Modbus})
	s := initOnTerminal(t, d, "--station", rig.Station, "--province", rig.Province, "--outbox", "out")
	s.talk("Where do bulletins come from?", "modbus", "Serial port", line.Path, "Probe it?", "n", "Its speed", "19200", "Its parity", "",
		"The unit's id", "300", "from 1 to 247", "one", "The unit's id", "", "Name of a value", "air_temperature", "Its table", "coil", "is not one of", "input",
		"Its type", "int16", "Its register", "", "Its scale", "0.1", "give its number", "31", "Any other input?", "")
	s.await(t, "serial port", "Wrote ")
	rig.Must(t, s.cmd.Wait())
	wrote(t, d, "scale = 0.1", "register = 31")
	expect(t, d.Run("check", "--live"), 0, "unit 1 gives air_temperature")

	flags := []string{"--modbus", line.Path, "--baud", "19200", "--value", "first", "--table", "input", "--type", "int16", "--outbox", "out"}
	expect(t, initWith(d, flags...), 1, "register: give its number", "nothing was written")
	expect(t, initWith(d, append(flags, "--probe")...), 1, "--value cannot be combined with a probe")
	expect(t, initWith(d, append(flags, "--register", "0")...), 0)
	expect(t, d.Run("check", "--live"), 0, "unit 1 gives first 32767")
}

func TestInitStopsWhenTheAnswersEnd(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive)
	s := initOnTerminal(t, d)
	s.talk("Station number", rig.Station, "Province", "\x04")
	if s.await(t, "nothing was written"); s.cmd.Wait() == nil {
		t.Error("the exit status is 0")
	}
	wrote(t, d, "[sink.archive]")
}

func TestInitProbes(t *testing.T) {
	t.Parallel()
	t.Run("on a terminal", func(t *testing.T) {
		t.Parallel()
		d, line := rig.NewDaemon(t, archive), plugIn(t, unix.B19200, simulator.Options{Instrument: simulator.WXT})
		s := initOnTerminal(t, d, "--station", rig.Station, "--province", rig.Province, "--outbox", "out")
		s.talk("Where do bulletins come from?", "serial", "Serial port", line.Path, "Probe it?", "", "Any other input?", "")
		rig.Must(t, s.cmd.Wait())
		d.WriteConfig(wrote(t, d, "baud = 19200", "format = 'wxt'"))
		d.Start().WaitStatus("a delivery", func(s rig.Status) bool { return s.Sink("outbox").Delivered > 0 })
	})
	t.Run("by a flag", func(t *testing.T) {
		t.Parallel()
		d, line := rig.NewDaemon(t, archive), plugIn(t, unix.B19200, simulator.Options{})
		expect(t, initWith(d, "--device", line.Path, "--probe", "--timezone", "UTC", "--outbox", "out"), 0, "Found a CMA device")
		wrote(t, d, "baud = 19200", "dialect = 'plain'", "timezone = 'UTC'")
	})
}
