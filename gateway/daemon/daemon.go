// Package daemon is the process around a gateway: its log, signals, systemd, and the user that it runs as.
// It opens and runs package gateway, and knows nothing of bulletins.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"stationgate/gateway"
	"stationgate/gateway/admin"
	"stationgate/gateway/config"
	"stationgate/spool"
)

// stopLimit is safe to enforce, since all that was accepted is already on disk.
const stopLimit = 8500 * time.Millisecond

// Run runs the gateway with the config that load gives, until SIGTERM or Ctrl-C. SIGHUP calls load again.
func Run(ctx context.Context, version string, load func() (*config.Config, error)) error {
	// Asked for first, so that a SIGHUP during the start neither kills the daemon nor is lost.
	// One that is waiting stands for any number, since a reload reads the newest file.
	s := &service{version: version, load: load, reloads: make(chan os.Signal, 1)}
	signal.Notify(s.reloads, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log reader that has gone is no reason to stop
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	defer context.AfterFunc(ctx, enforceStop)()

	cfg, err := load()
	if err != nil {
		return err
	}
	limitGarbage(cfg.IsReceiver())
	s.openLog(cfg.Log)
	if RootOnServiceSpool(cfg) { // A trial run under sudo must not leave files that the service could not open.
		return fmt.Errorf("%s belongs to the user %s, who could not open what root wrote there; use `sudo systemctl start stationgate`, or `sudo -u %[2]s stationgate run`",
			cfg.Spool.Dir, ServiceUser)
	}
	return s.run(ctx, cfg)
}

func enforceStop() {
	notifySystemd(systemd.SdNotifyStopping)
	time.Sleep(stopLimit)
	time.AfterFunc(200*time.Millisecond, func() { os.Exit(1) }) // the log may be what is stuck
	slog.Error("stopping by force; nothing that was accepted is lost", "waited", stopLimit)
}

// service is the gateway, and what a daemon has around it: log, signals, socket, page and systemd.
type service struct {
	version string
	gateway *gateway.Gateway
	load    func() (*config.Config, error)
	reloads chan os.Signal
	level   slog.LevelVar
	recent  recentLog

	mu    sync.Mutex // held through a reload
	watch config.Watch
}

func (s *service) openLog(settings config.Log) {
	options := &slog.HandlerOptions{Level: &s.level}
	out := io.MultiWriter(&s.recent, os.Stderr)
	var handler slog.Handler = slog.NewJSONHandler(out, options)
	if settings.Format == "text" {
		handler = slog.NewTextHandler(out, options)
	}
	_ = s.level.UnmarshalText([]byte(settings.Level)) // it has been validated
	slog.SetDefault(slog.New(handler))
}

// run serves until ctx ends. When a disk comes or goes at the spool's path, it starts afresh there.
func (s *service) run(ctx context.Context, cfg *config.Config) (err error) {
	if s.gateway, err = gateway.Open(cfg, slog.Default(), spool.Covered(string(cfg.Spool.Dir))...); err != nil {
		return err
	}
	slog.Info("started", "version", s.version, "station", cfg.Station.ID, "config", cfg.Path, "spool", cfg.Spool.Dir)
	for {
		if err := s.serve(ctx); err != nil || ctx.Err() != nil {
			slog.Info("stopped")
			return errors.Join(err, s.gateway.Close())
		}
		slog.Warn("the spool's path leads to another disk now; moving the backlog there", "spool", cfg.Spool.Dir)
		if s.gateway, err = s.gateway.Reopen(); err != nil {
			return err
		}
	}
}

// serve runs the gateway until ctx ends, or the gateway has to be reopened.
func (s *service) serve(ctx context.Context) error {
	cfg := s.gateway.Config()
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer cancel()

	server := s.gateway.Admin()
	server.Reload, server.Version, server.RecentLog = s.reload, s.version, s.recent.String
	socket, err := admin.Listen(ctx, string(cfg.Admin.Socket))
	if err != nil {
		return err
	}
	s.apply(cfg)
	defer s.watch.Stop()
	tasks.Go(func() {
		if err := server.ServeSocket(ctx, socket); err != nil {
			slog.Error("the admin socket is down; collection goes on", "error", err)
		}
	})
	if cfg.Admin.Listen != "" {
		tasks.Go(func() { server.ServePage(ctx, cfg.Admin.Listen) })
	}
	tasks.Go(func() { s.reloadOnRequest(ctx) })
	tasks.Go(func() { feedWatchdog(ctx, s.gateway.Alive) })

	debug.FreeOSMemory() // or the first bulletin would pay for the garbage of starting
	unmapStartupCode()
	notifySystemd(systemd.SdNotifyReady)
	watched := make(chan error, 1)
	go func() {
		defer cancel()
		watched <- s.gateway.WatchDisk(ctx)
	}()
	s.gateway.Run(ctx)
	return <-watched
}

func (s *service) reloadOnRequest(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.reloads:
			_, _ = s.reload() // the gateway logs the outcome, and shows a failure in its status
		}
	}
}

func (s *service) reload() (config.Changes, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes, err := s.gateway.Reload(s.load)
	if err == nil {
		s.apply(s.gateway.Config())
	}
	return changes, err
}

// apply puts into force the settings that lie outside the gateway.
func (s *service) apply(cfg *config.Config) {
	_ = s.level.UnmarshalText([]byte(cfg.Log.Level)) // it has been validated
	if !cfg.Reload.Watch {
		s.watch.Stop()
		return
	}
	err := s.watch.Start(cfg.Path, func() {
		select {
		case s.reloads <- syscall.SIGHUP:
		default:
		}
	})
	if err != nil {
		slog.Warn("cannot watch the config; apply changes with `stationgate reload`", "error", err)
	}
}

// feedWatchdog vouches for the daemon only while alive does. systemd restarts it otherwise.
func feedWatchdog(ctx context.Context, alive func(context.Context) error) {
	limit, err := systemd.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return
	}
	for {
		asked, cancel := context.WithTimeout(ctx, limit/3)
		if err := alive(asked); err == nil {
			notifySystemd(systemd.SdNotifyWatchdog)
		} else if ctx.Err() == nil {
			slog.Error("the gateway is making no progress; the watchdog goes unfed", "error", err)
		}
		<-asked.Done()
		if cancel(); ctx.Err() != nil {
			return
		}
	}
}

func notifySystemd(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		slog.Warn("cannot notify systemd", "state", state, "error", err)
	}
}
