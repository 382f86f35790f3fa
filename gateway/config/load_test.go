package config

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"stationgate/plugins"
)

type portConfig struct {
	Device plugins.Path `toml:"device"`
	Baud   int          `toml:"baud"`
	Kind   string       `toml:"kind"`
	Names  []struct {
		Kind string `toml:"kind"`
	} `toml:"names"`
	base string
}

func (c *portConfig) SetBase(dir string) { c.base = dir }
func (c *portConfig) InputTraits() plugins.InputTraits {
	kinds := map[string]string{"kind": c.Kind}
	for i, rule := range c.Names {
		kinds[fmt.Sprintf("names.%d.kind", i)] = rule.Kind
	}
	return plugins.InputTraits{Kinds: kinds}
}

func (c *portConfig) Validate() error {
	var errs []error
	if c.Device == "" {
		errs = append(errs, errors.New("device: required"))
	}
	if c.Baud == 1 {
		errs = append(errs, errors.New("baud: too slow"))
	}
	return errors.Join(errs...)
}

func (*portConfig) Open(context.Context, plugins.Env) (plugins.Input, error) {
	return nil, errors.ErrUnsupported
}

type brokerConfig struct {
	plugins.Login
	URLs     []string                `toml:"urls"`
	Settings map[string]any          `toml:"settings"`
	Files    map[string]plugins.File `toml:"files"`
}

func (c *brokerConfig) Traits() plugins.Traits { return plugins.Traits{Endpoints: c.URLs} }
func (*brokerConfig) Open(context.Context, plugins.Env) (plugins.Sink, error) {
	return nil, errors.ErrUnsupported
}

var testPlugins = Plugins{
	Inputs: map[string]func() plugins.InputConfig{"port": func() plugins.InputConfig { return &portConfig{Baud: 9600} }},
	Sinks:  map[string]func() plugins.SinkConfig{"broker": func() plugins.SinkConfig { return &brokerConfig{} }},
}

// What a test adds to sample starts on line 11, within [sink.up].
const sample = `[station]
id = "57494" # 武汉
province = "BCWH"

[input.aws]
type = "port"
device = "tty"

[sink.up]
type = "broker"
`

func parse(text string) (*Config, error) { return Parse("/etc/s.toml", []byte(text), testPlugins) }

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func edited(from, to string) string { return strings.Replace(sample, from, to, 1) }

func TestDefaultsAreFilledInAndPathsCountFromTheFile(t *testing.T) {
	c := mustParse(t, sample+"settings = { n = 0x10, deep = { on = true, list = [1.5, 'a'] } }\n[spool]\ndir = '../var'\n")
	if want := (&portConfig{Device: "/etc/tty", Baud: 9600, base: "/etc"}); !reflect.DeepEqual(c.Inputs["aws"].Plugin, want) {
		t.Errorf("the input is %+v", c.Inputs["aws"].Plugin)
	}
	settings := map[string]any{"n": int64(16), "deep": map[string]any{"on": true, "list": []any{1.5, "a"}}}
	if !reflect.DeepEqual(c.Sinks["up"].Plugin, &brokerConfig{Settings: settings}) {
		t.Errorf("the sink is %+v", c.Sinks["up"].Plugin)
	}
	if c.Admin.Socket != "/var/admin.sock" || c.Sinks["up"].Window != DefaultSink().Window || c.Spool.WhenFull != Pause {
		t.Errorf("the config is %+v", c)
	}
}

func TestFileAsPeopleSaveItGivesTheSameConfig(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		return text
	}
	essence := func(c *Config) []any { return []any{c.Station, c.Inputs["aws"].Plugin, c.Sinks["up"].Type} }
	for name, text := range map[string]string{
		"Notepad":         "\ufeff" + crlf,
		"Notepad Unicode": utf16(unicode.LittleEndian),
		"big-endian":      utf16(unicode.BigEndian),
		"unquoted id":     edited(`"57494"`, "57494"),
		"quoted number":   edited(`"tty"`, "'tty'\nbaud = '9600'"),
		"letter case":     strings.NewReplacer("[station]", "[Station]", "id =", "ID =", "BCWH", "bcwh", "broker", "Broker", "[sink", "[SINK").Replace(sample),
		"no last newline": strings.TrimSpace(sample),
	} {
		if got, want := essence(mustParse(t, text)), essence(mustParse(t, sample)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestUnquotedIDKeepsItsLeadingZeros(t *testing.T) {
	c := mustParse(t, edited(`"57494" # 武汉`, "01001 # Jan Mayen's\nalso = [00890, 57494, \"A0001\"]"))
	if want := []string{"00890", "57494", "A0001"}; c.Station.ID != "01001" || !reflect.DeepEqual(c.Station.Also, want) {
		t.Errorf("the station is %+v", c.Station)
	}
}

func TestAPluginsSettingIsNotHiddenByASharedOne(t *testing.T) {
	type clashing struct {
		brokerConfig
		Timeout int `toml:"timeout"`
	}
	table := Plugins{Inputs: testPlugins.Inputs, Sinks: map[string]func() plugins.SinkConfig{"broker": func() plugins.SinkConfig { return &clashing{} }}}
	if _, err := Parse("/etc/s.toml", []byte(sample), table); err == nil || !strings.Contains(err.Error(), `:10: sink.up.type: broker has a setting "timeout"`) {
		t.Errorf("got %v", err)
	}
}

func TestKindOverridesOnlyWhatItNames(t *testing.T) {
	c := mustParse(t, sample+"match = ['Surface-*', 'TYPE: w.*']\n[kind.Acid-Rain]\nlifetime = '2d'\n[kind.wind]\ntype = 'W.1'\n")
	want := Default().Kinds[plugins.AcidRain]
	want.Lifetime = plugins.Duration(48 * time.Hour)
	if c.Kinds[plugins.AcidRain] != want || c.Kinds["wind"] != (Kind{Type: "W.1", Priority: 3}) || len(c.Kinds) != len(Default().Kinds)+1 {
		t.Errorf("the kinds are %+v", c.Kinds)
	}
	if got := c.Sinks["up"].Match; !reflect.DeepEqual(got, []string{"surface-*", "type:W.*"}) {
		t.Errorf("the patterns are %q", got)
	}
}

func TestOneMistakeGetsOneMessageWithItsPlaceAndMend(t *testing.T) {
	const spare = "[sink.spare]\ntype = 'broker'\n"
	sinkless, _, _ := strings.Cut(sample, "[sink")
	for _, c := range [][2]string{
		{edited("device", "devcie"), `:7: input.aws.devcie: unknown setting; did you mean "device"?`},
		{edited("[station]", "[statoin]"), `:1: statoin: unknown section; did you mean "station"?`},
		{edited("[sink.up]", "[sinks.up]"), `:9: sinks: unknown section; did you mean "sink"?`},
		{edited("[sink.up]", "[sink]"), `:9: sink: each sink needs a name`},
		{edited("[sink.up]", "[[sink.up]]"), `:9: sink.up: there can be only one`},
		{edited("[sink.up]", `[sink."a/b"]`), `:9: sink."a/b": a name is`},
		{edited("[sink.up]", "[sink.up"), `:9: a section's name is written as`},
		{edited(`type = "port"`, `tpye = "port"`), `:6: input.aws.tpye: unknown setting; did you mean "type"?`},
		{edited(`"broker"`, `"brokre"`), `:10: sink.up.type: there is no sink of type "brokre"; did you mean "broker"?`},
		{edited(`device = "tty"`, ""), `:5: input.aws.device: required`},
		{edited(`"tty"`, `"C:\Users\aws"`), `:7: device: between double quotes a backslash`},
		{edited(`"tty"`, `"data\new"`), `:7: input.aws.device: between double quotes \t, \n`},
		{edited(`"tty"`, `'D:\ISOS'`), `:7: input.aws.device: this is a Windows path`},
		{edited(`"tty"`, `“tty”`), `:7: device: the line has a curly quote`},
		{edited(`"tty"`, `/dev/ttyS0`), `:7: device: put text between double quotes`},
		{edited(`"tty"`, "'tty'\nkind = 'staus'"), `:8: input.aws.kind: there is no [kind.staus]; add one, or else did you mean "status"?`},
		{edited(`"tty"`, "'tty'\n[[input.aws.names]]\nkind = 'wind'"), `:9: input.aws.names: there is no [kind.wind]`},
		{edited(`"tty"`, "'tty'\nallow = ['*']"), `:8: input.aws.allow: an entry is empty or a wildcard`},
		{edited(`"tty"`, "'tty'\nencoding = 'chinese-ish'"), `:8: input.aws.encoding: "chinese-ish" is not an encoding`},
		{edited(`"tty"`, "'tty'\nbackfill = '32d'"), `:8: input.aws.backfill: gaps are remembered for 31 days`},
		{edited("武汉", "\xce\xe4\xba\xba"), `:2: this is not UTF-8 text; in Notepad`},
		{strings.ReplaceAll(sample, "\n", "\r"), `:1: lines end in a bare carriage return`},
		{edited("57494", "57.494"), `:2: station.id: "57.494" is not 1 to 64`},
		{edited("BCWH", "BC#"), `:3: station.province: "BC#" is not four letters`},
		{sinkless, `: sink: bulletins have nowhere to go`},
		{sinkless + "[sink]", `:9: sink: bulletins have nowhere to go`},
		{"keep = '1d'\n" + sample, `:1: keep: this stands above every section`},
		{sample + "type = 'broker'", `:11: type: this is given twice`},
		{sample + "TYPE = 'broker'", `:11: sink.up.TYPE: line 10 gives this too`},
		{sample + "urls = ['a',\nwindow = 5\n", `:11: urls: the value has an unclosed quote or bracket`},
		{sample + "window = 'many'", `:11: sink.up.window: expected a whole number`},
		{sample + "window = 0", `:11: sink.up.window: 0 is not from 1`},
		{sample + "delay = 30", `:11: sink.up.delay: "30" is not a length of time`},
		{sample + "order = 'freshfirst'", `:11: sink.up.order: "freshfirst" is not known; did you mean "fresh-first"?`},
		{sample + "match = ['surface-minuet']", `:11: sink.up.match: "surface-minuet" matches no kind; did you mean "surface-minute"?`},
		{sample + "exclude = ['input:awz']", `:11: sink.up.exclude: "awz" matches no input; did you mean "aws"?`},
		{sample + "match = ['station:[']", `:11: sink.up.match: "station:[" is not a pattern`},
		{sample + "compress = true", `:11: sink.up.compress: this broker sink cannot`},
		{sample + "commands = true", `:11: sink.up.commands: this broker sink has no source`},
		{sample + "balance = 'random'", `:11: sink.up.balance: there are not several endpoints`},
		{sample + "weights = [1]\nurls = ['a', 'b']\nbalance = 'random'", `:11: sink.up.weights: there are 1 for 2 endpoints`},
		{sample + "after = '1m'", `:11: sink.up.after: this counts only with fallback_for`},
		{sample + "fallback_for = 'up'", `:11: sink.up.fallback_for: a sink cannot stand in for itself`},
		{sample + "fallback_for = 'spar'\n" + spare, `:11: sink.up.fallback_for: there is no sink "spar"; did you mean "spare"?`},
		{sample + "fallback_for = 'spare'\n" + spare + "fallback_for = 'c'\n[sink.c]\ntype = 'broker'", `:11: sink.up.fallback_for: "spare" is a fallback itself`},
		{sample + "rename_headers = { IIII = 'station' }", `:11: sink.up.rename_headers: there is no header "IIII"; did you mean "IIIII"?`},
		{sample + "rename_headers = { IIIII = 'CCCC' }", `:11: sink.up.rename_headers: the name "CCCC" is taken`},
		{sample + "add_headers = { UUID = 'x' }", `:11: sink.up.add_headers: the name "UUID" is taken`},
		{sample + "password_file = 'absent'", `:11: sink.up.password_file: /etc/absent does not exist`},
		{sample + "[kind.surface-minut]\npriority = 7", `:11: kind.surface-minut.type: required: a new kind needs one, such as "A.0001.0044.R001"; or did you mean [kind.surface-minute]?`},
		{sample + "[kind.status]\ntype = 'A.#'", `:12: kind.status.type: "A.#" is not names joined by dots`},
		{sample + "[admin]\nlisten = 9470", `:12: admin.listen: expected an address and a port`},
		{sample + "[envelope]\ntime_layout = 'YYYY-MM-DD hh:mm'", `:12: envelope.time_layout: "YYYY-MM-DD hh:mm" needs yyyy`},
	} {
		_, err := parse(c[0])
		if err == nil || !strings.HasPrefix(err.Error(), "/etc/s.toml"+c[1]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got  %v\nwant /etc/s.toml%s", err, c[1])
		}
	}
}

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	_, err := parse(edited(`device = "tty"`, "baud = 1") + "retry = 5s\nwindw = 2\ntimeout = 'soon'\n")
	problems, _ := errors.AsType[Problems](err)
	var lines []int
	for _, p := range problems {
		lines = append(lines, p.Line)
	}
	if !reflect.DeepEqual(lines, []int{5, 7, 11, 12, 13}) {
		t.Errorf("got\n%v", err)
	}
}

func TestNoErrorRepeatsASecret(t *testing.T) {
	for _, line := range []string{
		`password = hunter2`, `password = "hunter2`, `password = "hunter2\q"`, `password hunter2`, `pasword = "hunter2"`,
		`password = ["hunter2"]`, `password = 1hunter2`, "password = 'hunter2'\npassword = 'hunter2'",
		`settings = { token = hunter2 }`, `settings = "hunter2"`, "password = 'hunter2'\n[oops",
	} {
		if _, err := parse(sample + line); err == nil || strings.Contains(err.Error(), "unter") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func TestDigestChangesOnlyWithWhatNeedsARestart(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "password")
	digests := func(text, password string) [2]string {
		if err := os.WriteFile(secret, []byte(password), 0o600); err != nil {
			t.Fatal(err)
		}
		c := mustParse(t, text+"files = { key = '"+secret+"' }")
		return [2]string{c.Inputs["aws"].Digest, c.Sinks["up"].Digest}
	}
	was := digests(sample, "one")
	for name, c := range map[string]struct {
		digests [2]string
		changed [2]bool
	}{
		"layout":     {digests(edited("type = \"port\"\ndevice = \"tty\"", "device='tty' # here\n\ntype='port'"), "one"), [2]bool{}},
		"allow list": {digests(edited(`"tty"`, "'tty'\nallow = ['DATETIME']"), "one"), [2]bool{}},
		"baud":       {digests(edited(`"tty"`, "'tty'\nbaud = 300"), "one"), [2]bool{true, false}},
		"password":   {digests(sample, "two"), [2]bool{false, true}},
		"policy":     {digests(sample+"window = 1\n", "one"), [2]bool{false, true}},
	} {
		if got := [2]bool{c.digests[0] != was[0], c.digests[1] != was[1]}; got != c.changed {
			t.Errorf("%s: input and sink changed: %v, want %v", name, got, c.changed)
		}
	}
}

func TestSocketIsFoundInABrokenFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.toml")
	for _, damage := range []string{"[oops\n", "x = [\n", strings.Repeat("not toml\n", 100)} {
		for _, text := range []string{damage + "[spool]\ndir = '/data'\n", "[spool]\ndir = '/data'\n" + sample + damage} {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if socket, err := Socket(path); socket != "/data/admin.sock" {
				t.Errorf("got %q, %v from\n%s", socket, err, text)
			}
		}
	}
}

func TestOversizedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s.toml")
	if err := os.WriteFile(path, make([]byte, maxFile+1), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path, testPlugins); err == nil || !strings.Contains(err.Error(), "limit of 1 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(sample + "urls = [01,\n'b']\nsettings.a.b = {c = [{d = 1e3}]}\nmatch = 'a*'\n[[input.aws.names]]\nkind = '''\nother'''\n")
	f.Add("\xff\xfe[\x00a\x00")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(text)
		if err != nil {
			return
		}
		if !plugins.IsName(c.Station.ID) || len(c.Sinks) == 0 {
			t.Fatalf("accepted %+v", c)
		}
		for name, sink := range c.Sinks {
			if sink.Plugin == nil {
				t.Fatalf("sink %s has no plugin", name)
			}
		}
	})
}
