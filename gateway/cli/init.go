package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"stationgate/gateway/config"
	"stationgate/gateway/daemon"
	"stationgate/plugins"
)

// placeholderStation marks the config that the packages ship, which init replaces without --force.
const placeholderStation = "00000"

func initCommand() *cobra.Command {
	var probe, force bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a config from a few flags or answers",
		Long: `Write a working config. On a terminal it asks for what the flags leave open, lists the serial
ports when it needs one, offers to probe the device, and checks each answer as it is given.
It replaces a config of yours only with --force, and keeps a copy.`,
		Example: `  sudo stationgate init`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o := &outline{cmd: cmd, path: configPath(cmd), offers: builtIn(cmd).Setup().Offers, used: map[string]bool{}}
			if err := mayReplace(cmd, o.path, force); err != nil {
				return err
			}
			if err := checkWritable(o.path); err != nil {
				return err
			}
			if err := o.complete(probe); err != nil {
				return err
			}
			return o.write()
		},
	}
	cmd.Flags().SortFlags = false
	addOfferFlags(cmd.Flags(), ownOffers())
	cmd.Flags().BoolVar(&force, "force", false, "replace a config that is in use")
	cmd.Flags().BoolVar(&probe, "probe", false, "find the device's speed, format and dialect, as the probe command does")
	return cmd
}

// addSetup gives init the flags and examples of the built-in plugins.
func addSetup(root *cobra.Command, setup config.Setup) {
	cmd, _, _ := root.Find([]string{"init"}) // it is there
	addOfferFlags(cmd.Flags(), setup.Offers)
	cmd.Example += setup.Example
}

// complete chooses the sections that the flags ask for and, on a terminal, asks for the rest.
func (o *outline) complete(probe bool) error {
	for _, offer := range slices.Concat(ownOffers(), o.offers) {
		if offer.Type == "" || o.flagValue(offer.Questions[0]) != nil {
			o.choose(offer)
		}
	}
	port := slices.IndexFunc(o.sections, func(s *section) bool { return s.OnPort })
	if probe && port < 0 {
		return errors.New("nothing was written; --probe has no use without --device or --modbus")
	}
	asks := isTerminal(os.Stdin)
	if missing := o.missingFlags(); !asks && len(missing) > 0 {
		return fmt.Errorf("nothing was written; give %s", strings.Join(missing, ", and "))
	}
	if unused := o.unusedFlags(); !asks && len(unused) > 0 {
		return fmt.Errorf("nothing was written; %s", strings.Join(unused, ", and "))
	}
	if probe {
		if err := o.probe(o.sections[port]); err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
	}
	if !asks {
		return nil
	}
	if err := (&dialog{outline: o, prompt: newPrompt(o.cmd)}).run(); err != nil {
		return err
	}
	for _, unused := range o.unusedFlags() {
		say(o.cmd, "%s, and is left out.", unused)
	}
	return nil
}

func mayReplace(cmd *cobra.Command, path string, force bool) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || force {
		return nil
	} else if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; use sudo, or name another file with --config", err)
	}
	if cfg, err := config.Load(path, builtIn(cmd)); err == nil && cfg.Station.ID == placeholderStation {
		return nil
	}
	return fmt.Errorf("%s exists; edit it, or replace it with --force", path)
}

// checkWritable spares a person the questions when the answers could not be saved.
func checkWritable(path string) error {
	dir, err := plugins.Path(absolute(filepath.Dir(path))).Nearest()
	if err == nil {
		err = unix.Access(dir, unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be written (%w); use sudo, or name another file with --config", path, err)
	}
	return nil
}

func (o *outline) missingFlags() (missing []string) {
	for _, q := range o.sections[0].Questions {
		if q.Ask != "" && o.flagValue(q) == nil {
			missing = append(missing, "--"+q.Flag)
		}
	}
	var sinks []string
	for _, offer := range o.offers {
		if strings.HasPrefix(offer.Section, "sink.") {
			sinks = append(sinks, "--"+offer.Questions[0].Flag)
		}
	}
	if !slices.ContainsFunc(o.sections, (*section).isSink) {
		missing = append(missing, "one of "+strings.Join(sinks, ", "))
	}
	return missing
}

func (o *outline) write() error {
	cmd, path := o.cmd, o.path
	if _, problems := o.parse(); len(problems) > 0 {
		for _, p := range problems {
			say(cmd, "%s: %s", p.Key, p.Text)
		}
		return errors.New("nothing was written")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return fmt.Errorf("%w; use sudo, or name another file with --config", err)
	}
	for _, s := range o.sections {
		if password, typed := s.draft.Get("password").(string); typed { // Configs get copied and shown.
			file := s.question("password").File
			s.draft.Set("password", nil)
			s.draft.Set("password_file", file)
			if err := replaceFile(cmd, filepath.Join(filepath.Dir(path), file), []byte(password+"\n")); err != nil {
				return err
			}
		}
	}
	if err := replaceFile(cmd, path, o.text()); err != nil {
		return err
	}
	if path == config.DefaultPath {
		say(cmd, "Next:\n  sudo stationgate check --live\n  sudo systemctl restart stationgate\n  sudo stationgate status")
	} else {
		say(cmd, "Next:\n  stationgate check --live --config %q\n  stationgate run --config %[1]q", path)
	}
	return nil
}

// replaceFile writes a file that only its owner and its folder's group can read, and keeps the old one.
func replaceFile(cmd *cobra.Command, path string, content []byte) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o640))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // it only tidies up after a failure
	if _, gid, err := daemon.OwnerOf(filepath.Dir(path)); err == nil && os.Geteuid() == 0 {
		if err := file.Chown(-1, gid); err != nil {
			return err
		}
	}
	if _, err := file.Write(content); err != nil {
		return err
	}
	if err := os.Rename(path, path+".old"); err == nil {
		say(cmd, "Kept the old file as %s.old.", path)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	say(cmd, "Wrote %s.", path)
	return nil
}
