package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"stationgate/gateway/admin"
	"stationgate/gateway/config"
	"stationgate/gateway/daemon"
	"stationgate/gateway/health"
	"stationgate/gateway/notify"
	"stationgate/plugins"
)

const checkLimit = time.Minute

func checkCommand() *cobra.Command {
	var live, tell bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the config, and say what to mend",
		Long: `Check the config, and that the folders and ports that it names exist. Each problem is printed
with its line and its mend, and the exit status is then 1.

With --live, also try each port, folder, broker and permission. No observation is published.
Run by root, it looks with the rights of the service's user.`,
		Example: `  stationgate check --config ./stationgate.toml
  sudo stationgate check --live`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			others := otherUsers(cfg) // Only root sees every program.
			if daemon.RootOnServiceSpool(cfg) {
				if err = daemon.BecomeServiceUser(); err == nil {
					say(cmd, "Checking as the user %s.", daemon.ServiceUser)
					cfg, err = loadConfig(cmd)
				}
			}
			if err != nil {
				return err
			}
			return checkMachine(cmd, cfg, others, live, tell)
		},
	}
	cmd.Flags().BoolVar(&live, "live", false, "also try each device and the far side of each sink")
	cmd.Flags().BoolVar(&tell, "notify", false, "also send a test through [notify]")
	return cmd
}

// otherUsers says, for each input whose port other programs have open, which those are.
func otherUsers(cfg *config.Config) map[string]string {
	others := map[string]string{}
	for name, input := range cfg.Inputs {
		if port, ok := input.Plugin.(interface{ OtherUsers() []string }); ok {
			if names := port.OtherUsers(); len(names) > 0 {
				others[name] = "it is also open in " + strings.Join(names, " and ") + ", which may take its bytes; stop that program"
			}
		}
	}
	return others
}

// standingFaults returns the alarms under which the daemon gets no data from an input.
func standingFaults(running admin.Report, input string) (err error) {
	for _, a := range running.Alarms {
		if a.Source == "input "+input && a.Severity == health.Critical {
			err = errors.Join(err, fmt.Errorf("the running daemon reports: %s; %s. After a mend, run `stationgate reload`", a.Problem, a.Advice))
		}
	}
	return err
}

// A finding is the outcome of checking one section.
type finding struct {
	section []string
	notes   []string
	err     error
}

func checkMachine(cmd *cobra.Command, cfg *config.Config, others map[string]string, live, tell bool) error {
	var running admin.Report
	resumed := map[string]bool{}
	if live {
		running, _ = askStatus(cmd)                                 // a daemon that is not running has no port open
		_ = readSpool(cmd, func(client *admin.Client) (err error) { // without a spool, no input has read anything
			resumed, err = client.HasRead(cmd.Context())
			return err
		})
	}
	findings := []*finding{{section: []string{"spool"}, err: checkSpool(cfg.Spool.Dir)}}
	var checks sync.WaitGroup
	check := func(plugin any, inUse bool, section ...string) {
		f := &finding{section: section}
		findings = append(findings, f)
		checks.Go(func() {
			env := plugins.Env{Name: section[1], Station: cfg.Station, Log: slog.New(slog.DiscardHandler), Monitor: noMonitor{}}
			env.Resumes = section[0] == "input" && resumed[env.Name]
			env.Compress = section[0] == "sink" && cfg.Sinks[env.Name].Compress
			env.Bundle = section[0] == "sink" && cfg.Sinks[env.Name].Bundle
			shared := section[0] == "input" && others[env.Name] != ""
			f.notes, f.err = checkPlugin(cmd.Context(), plugin, env, live && !inUse && !shared)
			switch {
			case shared && live:
				f.err = errors.Join(f.err, errors.New("device: "+others[env.Name]))
			case shared:
				f.notes = append(f.notes, others[env.Name])
			case inUse:
				f.err = errors.Join(f.err, standingFaults(running, env.Name))
				f.notes = append(f.notes, "not tried, since the running daemon has this line open; see `stationgate status`")
			}
		})
	}
	stop := working("Checking")
	for _, name := range slices.Sorted(maps.Keys(cfg.Inputs)) {
		// Trying a port that the daemon has open would fail, or take bytes from it.
		input := cfg.Inputs[name]
		open := plugins.InputTraitsOf(input.Plugin).Exclusive &&
			slices.ContainsFunc(running.Inputs, func(in health.InputStatus) bool { return in.Name == name && in.Up && in.Type == input.Type })
		check(input.Plugin, open, "input", name)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Sinks)) {
		check(cfg.Sinks[name].Plugin, false, "sink", name)
	}
	if tell {
		f := &finding{section: []string{"notify"}}
		f.notes, f.err = notify.Test(cmd.Context(), cfg)
		findings = append(findings, f)
	}
	checks.Wait()
	stop()
	return printFindings(cmd, cfg, findings, live)
}

func printFindings(cmd *cobra.Command, cfg *config.Config, findings []*finding, live bool) error {
	out := cmd.OutOrStdout()
	var problems config.Problems
	for _, f := range findings {
		problems = append(problems, cfg.Locate(f.err, f.section...)...)
		fmt.Fprintf(out, "%-6s %s\n", map[bool]string{true: "ok", false: "FAILED"}[f.err == nil], strings.Join(f.section, " "))
		for _, note := range f.notes {
			fmt.Fprintf(out, "         %s\n", printable(note))
		}
	}
	if len(problems) > 0 {
		return problems
	}
	who := "station " + cfg.Station.ID + " of " + cfg.Station.Province
	if cfg.Station.ID == "" {
		who = "a receiver"
	}
	fmt.Fprintf(out, "The config is good: %s, %s, %s.\n", who, counted(len(cfg.Inputs), "input"), counted(len(cfg.Sinks), "sink"))
	if !live {
		say(cmd, "To try the devices and brokers too, add --live.")
	}
	return nil
}

// checkPlugin returns in time even if the plugin does not, as on a hung network share.
func checkPlugin(ctx context.Context, plugin any, env plugins.Env, live bool) ([]string, error) {
	checker, ok := plugin.(plugins.Checker)
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	done := make(chan finding, 1)
	go func() {
		notes, err := checker.Check(ctx, env, live)
		done <- finding{notes: notes, err: err}
	}()
	select {
	case f := <-done:
		return f.notes, f.err
	case <-time.After(checkLimit + 5*time.Second):
		return nil, fmt.Errorf("no answer within %s; is a disk, a network share or the link hung?", roughDuration(checkLimit))
	}
}

// checkSpool looks at the folder, or at the nearest one above it in which it would be made.
func checkSpool(dir plugins.Path) error {
	at, err := dir.Nearest()
	if err != nil {
		return fmt.Errorf("dir: %w", err)
	}
	if info, err := os.Stat(at); err == nil && !info.IsDir() {
		return fmt.Errorf("dir: %s is a file; name a folder", at)
	}
	if err := unix.Access(at, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("dir: this user cannot write in %s (%w); use sudo, or name a folder that belongs to the gateway's user", at, err)
	}
	return nil
}

// noMonitor ignores all reports, since the findings of a check come back as notes and errors.
type noMonitor struct{}

func (noMonitor) Alarm(_, _, _ string)    {}
func (noMonitor) Critical(_, _, _ string) {}
func (noMonitor) Clear(string)            {}
func (noMonitor) Count(string, int)       {}
func (noMonitor) Fail(error)              {}
