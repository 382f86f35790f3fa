package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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
	visit(rootCommand("dev"))
}

func TestControlCharactersAreSpeltOut(t *testing.T) {
	if got, want := printable("a\x1b[2J\r\n\x9b\u009b\u202e\x7f 武汉"), `a\x1b[2J\r\n\x9b\u009b\u202e\x7f 武汉`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
