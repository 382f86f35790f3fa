package main

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"stationgate/gateway/config"
)

const checkout = "../../.."

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// loadExample takes the password and certificate files that an example names on trust.
func loadExample(t *testing.T, name, text string) {
	t.Helper()
	_, err := config.Parse(filepath.Join(t.TempDir(), name), []byte(text), builtIn())
	problems, _ := errors.AsType[config.Problems](err)
	for _, p := range problems {
		if !strings.Contains(p.Text, "does not exist; create it") {
			t.Error(p)
		}
	}
}

func TestEveryExampleConfigLoads(t *testing.T) {
	paths, _ := filepath.Glob(checkout + "/configs/*.toml")
	if len(paths) < 2 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		loadExample(t, filepath.Base(path), readFile(t, path))
	}
}

func TestShippedConfigLoadsWithEverythingUncommented(t *testing.T) {
	text := regexp.MustCompile(`(?m)^# (\[|\w+ = )`).ReplaceAllString(readFile(t, checkout+"/configs/stationgate.toml"), "$1")
	if !strings.Contains(text, "\n[sink.province]") {
		t.Fatal("nothing was uncommented")
	}
	loadExample(t, "stationgate.toml", text)
}

func TestEverySettingIsDocumented(t *testing.T) {
	var docs strings.Builder
	pages, _ := filepath.Glob(checkout + "/docs/*.md")
	for _, page := range pages {
		docs.WriteString(readFile(t, page))
	}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Map || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		for _, field := range reflect.VisibleFields(typ) {
			if key := field.Tag.Get("toml"); key != "" && key != "-" {
				if !regexp.MustCompile("`\\[?" + key + "\\b").MatchString(docs.String()) {
					t.Errorf("docs/ does not describe %s of %v", key, typ)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[config.Config]())
	for _, newConfig := range builtIn().Inputs {
		visit(reflect.TypeOf(newConfig()))
	}
	for _, newConfig := range builtIn().Sinks {
		visit(reflect.TypeOf(newConfig()))
	}
}

func TestEveryCommandHasExamplesThatUseOnlyItsFlags(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
		if !cmd.Runnable() || cmd.HasSubCommands() || cmd.Hidden || cmd.Name() == "version" {
			return
		}
		known := map[string]bool{}
		for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(f *pflag.Flag) { known[f.Name] = true })
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, m := range regexp.MustCompile(` --([a-z-]+)`).FindAllStringSubmatch(cmd.Example, -1) {
			if !known[m[1]] {
				t.Errorf("%s has no flag --%s", cmd.CommandPath(), m[1])
			}
		}
	}
	visit(rootCommand())
}

func TestControlCharactersAreSpeltOut(t *testing.T) {
	if got, want := printable("a\x1b[2J\r\n\x9b\u009b\u202e\x7f 武汉"), `a\x1b[2J\r\n\x9b\u009b\u202e\x7f 武汉`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWatchdogIsFedOnlyWhileTheCoreAnswers(t *testing.T) {
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(t.TempDir(), "n")}
	systemd, err := net.ListenUnixgram("unixgram", address)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", address.Name)
	t.Setenv("WATCHDOG_USEC", "15000")
	ctx, cancel := context.WithCancel(t.Context())
	asked := 0
	feedWatchdog(ctx, func(context.Context) error {
		if asked++; asked == 6 {
			cancel()
		}
		if asked > 2 {
			return errors.New("stuck")
		}
		return nil
	})
	notifySystemd("END")
	var heard []string
	for buffer := make([]byte, 64); len(heard) == 0 || heard[len(heard)-1] != "END"; {
		n, err := 0, systemd.SetDeadline(time.Now().Add(time.Minute))
		if err == nil {
			n, err = systemd.Read(buffer)
		}
		if err != nil {
			t.Fatal(err)
		}
		heard = append(heard, string(buffer[:n]))
	}
	if got := strings.Join(heard, " "); got != "WATCHDOG=1 WATCHDOG=1 END" {
		t.Errorf("systemd heard %s", got)
	}
}
