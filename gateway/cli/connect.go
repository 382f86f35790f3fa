package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"stationgate/gateway"
	"stationgate/gateway/admin"
	"stationgate/gateway/config"
	"stationgate/gateway/daemon"
)

func configPath(cmd *cobra.Command) string { return cmd.Flag("config").Value.String() }

func loadConfig(cmd *cobra.Command) (*config.Config, error) {
	return config.Load(configPath(cmd), builtIn(cmd))
}

// dial reaches the running daemon.
func dial(cmd *cobra.Command) (*admin.Client, error) {
	socket := cmd.Flag("socket").Value.String()
	if socket == "" {
		var err error
		switch socket, err = config.Socket(configPath(cmd)); {
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("%w; use sudo, or join the group that stationgate runs as", err)
		case err != nil:
			return nil, fmt.Errorf("%w; name the daemon's config with --config", err)
		}
	}
	return admin.Dial(cmd.Context(), socket)
}

// withDaemon makes a command's RunE out of what it does with the running daemon.
func withDaemon(run func(*cobra.Command, *admin.Client, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := dial(cmd)
		if errors.Is(err, admin.ErrStopped) {
			return fmt.Errorf("%w\n%s", err, startAdvice)
		} else if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd, client, args)
	}
}

const startAdvice = "Start it with `sudo systemctl start stationgate`; `journalctl -u stationgate` says why it stopped.\n" +
	"If it is running, spool.dir or admin.socket has changed, which needs a restart."

// readSpool calls read with a client of the daemon or, if that is stopped, of the spool itself.
func readSpool(cmd *cobra.Command, read func(*admin.Client) error) (err error) {
	client, err := dial(cmd)
	if err == nil {
		defer client.Close()
		return read(client)
	}
	if !errors.Is(err, admin.ErrStopped) || cmd.Flag("socket").Changed {
		return err
	}
	cfg, err := loadConfig(cmd)
	if err != nil {
		return err
	}
	dir := string(cfg.Spool.Dir)
	if entries, err := os.ReadDir(dir); errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0 {
		return fmt.Errorf("there is no spool in %s: stationgate has not yet run with this config", dir)
	}
	restore, err := daemon.ActAsOwner(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, restore()) }()

	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	g, err := gateway.Open(cfg, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	say(cmd, "The daemon is stopped; reading %s directly.", dir)
	client = admin.Local(cmd.Context(), g.Admin())
	defer client.Close()
	return read(client)
}
