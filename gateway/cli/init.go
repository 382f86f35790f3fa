package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"stationgate/gateway/config"
	"stationgate/gateway/daemon"
)

// placeholderStation marks the config that the packages ship, which init replaces without --force.
const placeholderStation = "00000"

func initCommand() *cobra.Command {
	var (
		o     config.Outline
		force bool
	)
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a config from a few flags or answers",
		Long: `Write a working config, and list the serial ports of this machine. On a terminal it asks for
what the flags leave open. It replaces a config of yours only with --force, and keeps a copy.`,
		Example: `  sudo stationgate init
  sudo stationgate init --station 57494 --province BCWH --device /dev/ttyUSB0 --dialect plain \
      --amqp amqps://mq.example:5671/ --password-file /etc/stationgate/amqp.password
  stationgate init --config ./stationgate.toml --station 57494 --province BCWH \
      --folder ./in --outbox ./out --spool ./spool`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := configPath(cmd)
			if err := mayReplace(cmd, path, force); err != nil {
				return err
			}
			ports := builtIn(cmd).Ports()
			say(cmd, "Found %s.", counted(len(ports), "serial port"))
			for i, port := range ports {
				say(cmd, "  %d  %s", i+1, port)
			}
			if isTerminal(os.Stdin) {
				setupDialog{newPrompt(cmd), &o}.run(ports)
			}
			if err := missingFlags(o); err != nil {
				return err
			}
			return writeConfig(cmd, path, o)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&o.Station, "station", "", "the station's `number` (IIIII), such as 57494")
	f.StringVar(&o.Province, "province", "", "the province's four `letters` (CCCC), such as BCWH")
	f.StringVar(&o.Level, "level", "N", "N for a national station, P for a regional one")
	f.StringVar(&o.Device, "device", "", "a serial `port` to read, or tcp://host:port")
	f.IntVar(&o.Baud, "baud", 9600, "its `speed`")
	f.StringVar(&o.Format, "format", "cma", "the `format` of what it sends")
	f.StringVar(&o.Dialect, "dialect", "", "how to poll it: plain, addressed or terminal; without one, only listen")
	f.StringArrayVar(&o.Devices, "address", nil, "an `address` to poll in the addressed dialect, such as YTMP,000; repeat it for each")
	f.StringVar(&o.Timezone, "timezone", "", "the `zone` of its clock, if not the format's usual one")
	f.StringVar(&o.Folder, "folder", "", "a `folder` in which bulletins appear as files")
	f.StringSliceVar(&o.AMQP, "amqp", nil, "the `URL` of a RabbitMQ broker; repeat it for a standby")
	f.StringSliceVar(&o.Kafka, "kafka", nil, "a Kafka broker, as `host:port`")
	f.StringVar(&o.Topic, "topic", "obs", "its `topic`")
	f.StringVar(&o.Username, "username", "", "the brokers' `user`; by default the station's number")
	f.StringVar(&o.PasswordFile, "password-file", "", "a `file` that holds that user's password")
	f.StringVar(&o.Outbox, "outbox", "", "a `folder` to deliver files to")
	f.StringVar(&o.Spool, "spool", string(config.Default().Spool.Dir), "the `folder` in which bulletins wait")
	f.BoolVar(&force, "force", false, "replace a config that is in use")
	return cmd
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

func missingFlags(o config.Outline) error {
	var missing []string
	if o.Station == "" {
		missing = append(missing, "--station")
	}
	if o.Province == "" {
		missing = append(missing, "--province")
	}
	if !o.HasSink() {
		missing = append(missing, "one of --amqp, --kafka and --outbox")
	}
	if len(missing) > 0 {
		return fmt.Errorf("nothing was written; give %s", strings.Join(missing, ", and "))
	}
	return nil
}

// A setupDialog asks for the parts of an outline that are still open.
type setupDialog struct {
	prompt
	*config.Outline
}

func (v setupDialog) fill(value *string, question string) {
	if *value == "" {
		*value = v.ask(question)
	}
}

func (v setupDialog) run(ports []string) {
	v.fill(&v.Station, "Station number (IIIII), such as 57494:")
	v.fill(&v.Province, "Province (CCCC), such as BCWH:")
	if v.Device == "" && v.Folder == "" {
		v.askInputs(ports)
	}
	if v.HasSink() {
		return
	}
	if v.AMQP = strings.Fields(v.ask("RabbitMQ URL, such as amqps://mq.example:5671/ (Enter for none):")); len(v.AMQP) == 0 {
		v.fill(&v.Outbox, "Folder to deliver files to:")
		return
	}
	v.fill(&v.Username, "Its user (Enter for "+printable(v.Station)+"):")
	if v.PasswordFile == "" {
		fmt.Fprint(v.cmd.ErrOrStderr(), "Its password (not shown): ")
		typed, _ := term.ReadPassword(int(os.Stdin.Fd())) //nolint:gosec // a descriptor fits; no answer is no password
		v.Password = string(typed)
		say(v.cmd, "")
	}
}

func (v setupDialog) askInputs(ports []string) {
	v.fill(&v.Device, "Serial port, by its number or its path (Enter for none):")
	if n, err := strconv.Atoi(v.Device); err == nil && n >= 1 && n <= len(ports) {
		v.Device = ports[n-1]
	}
	for v.Device != "" {
		answer := v.ask(fmt.Sprintf("Its speed (Enter for %d):", v.Baud))
		if baud, err := strconv.Atoi(cmp.Or(answer, strconv.Itoa(v.Baud))); err == nil {
			v.Baud = baud
			v.fill(&v.Dialect, "How to poll it: plain or terminal (Enter to only listen):")
			break
		}
	}
	v.fill(&v.Folder, "Folder in which bulletins appear as files (Enter for none):")
}

func writeConfig(cmd *cobra.Command, path string, o config.Outline) error {
	// What was typed counts from here; what is in a config counts from the config.
	for _, place := range []*string{&o.Folder, &o.Outbox, &o.Spool, &o.PasswordFile, &o.Device} {
		if *place != "" && !strings.Contains(*place, ":") {
			*place, _ = filepath.Abs(*place) // if that fails, Parse finds no such place
		}
	}
	if _, err := config.Parse(path, o.TOML(builtIn(cmd)), builtIn(cmd)); err != nil {
		problems, _ := errors.AsType[config.Problems](err)
		for _, p := range problems {
			say(cmd, "%s: %s", p.Key, p.Text)
		}
		return errors.New("nothing was written")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return fmt.Errorf("%w; use sudo, or name another file with --config", err)
	}
	if password := o.Password; password != "" {
		o.Password, o.PasswordFile = "", "broker.password" // configs get copied and shown
		if err := replaceFile(cmd, filepath.Join(filepath.Dir(path), o.PasswordFile), []byte(password+"\n")); err != nil {
			return err
		}
	}
	if err := replaceFile(cmd, path, o.TOML(builtIn(cmd))); err != nil {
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
