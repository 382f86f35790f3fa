package gateway

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"stationgate/gateway/admin"
	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/gateway/delivery"
	"stationgate/gateway/disk"
	"stationgate/gateway/figures"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/gateway/network"
	"stationgate/gateway/stored"
	"stationgate/gateway/supervise"
	"stationgate/gateway/values"
	"stationgate/spool"
)

// Gateway is a spool, with the inputs and sinks that the config gives it.
type Gateway struct {
	log      *slog.Logger
	disk     *disk.Disk
	spool    *spool.Spool
	ledger   *gaps.Ledger
	figures  *figures.Figures
	network  *network.Ledger
	writer   *ingest.Writer
	store    *stored.Store
	health   *health.Health
	commands *commands.Executor
	delivery *delivery.Shared
	parts    *parts
	admin    func() *admin.Server

	changing sync.Mutex // held while inputs and sinks are started or stopped
	running  bool
	notifier *supervise.Task // nil unless the config has [notify]

	networkTasks []*supervise.Task
}

// Open opens and locks the spool, and takes over the backlog of any folders from spool.Covered.
// Nothing is read or sent until Run.
func Open(cfg *config.Config, log *slog.Logger, covered ...*os.Root) (*Gateway, error) {
	d, err := disk.Open(cfg.Spool, covered, log)
	if err != nil {
		return nil, err
	}
	return assemble(cfg, log, d)
}

// WatchDisk returns nil when ctx ends, or when the spool's path leads to another disk. In that case,
// stop Run and call Reopen.
func (g *Gateway) WatchDisk(ctx context.Context) error { return g.disk.Watch(ctx) }

// Reopen returns a gateway on the disk that WatchDisk found. It replaces g, and has its backlog.
func (g *Gateway) Reopen() (*Gateway, error) {
	g.disk.Move()
	return assemble(g.Config(), g.log, g.disk)
}

func assemble(cfg *config.Config, log *slog.Logger, d *disk.Disk) (_ *Gateway, err error) {
	sp, alarms := d.Spool, health.NewAlarms(log)
	g := &Gateway{log: log, disk: d, spool: sp, writer: ingest.NewWriter(cfg, sp, alarms.Of("spool"))}
	g.admin = sync.OnceValue(g.newAdmin)
	g.parts = &parts{writer: g.writer}
	g.store = stored.New(sp, g.writer, g.parts.recall, log)
	host := &commandHost{Scope: sp.Scope(ingest.CommandsScope), parts: g.parts, spool: sp, store: g.store}
	if g.commands, err = commands.Open(host, log); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	// Another folder's journal, or a damaged one, may know more of a waiting command.
	if d.TakeOver(g.commands, alarms.Of("spool")) || len(sp.Damaged()) > 0 {
		g.commands.Distrust()
	}
	if sp.MissingMount() != "" {
		g.commands.JournalIsAway()
	}

	// What follows reads the spool's state, which may just have come from another folder.
	if g.figures, err = figures.Open(sp.Scope(""), sp.Age); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.ledger = g.figures.Ledger
	g.ledger.Configured = func(input string) bool { _, ok := g.Config().Inputs[input]; return ok }
	g.health = health.New(alarms, g.parts, sp, g.ledger)
	if g.network, err = network.Open(sp.Scope(""), sp.Age); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	g.network.Configure(g.receivingInputs(cfg))
	g.writer.Observer, g.health.Network = g.network, g.network.Status
	g.writer.Figures, host.ledger, host.admin = g.figures, g.ledger, g.admin
	g.delivery = &delivery.Shared{Spool: sp, Config: g.Config, Hold: g.writer.Hold, Command: g.commands.Take, Confirmed: g.figures.Confirmed}
	if err := g.ledger.Prune(); err != nil {
		log.Warn("the gaps of removed inputs are kept until the next start", "error", err)
	}
	return g, nil
}

// Run collects and delivers until ctx ends. It then takes at most inputStopTime and delivery.StopTime,
// whatever is stuck.
func (g *Gateway) Run(ctx context.Context) {
	g.changing.Lock()
	g.running = true
	g.apply(g.Config(), g.Config())
	g.changing.Unlock()
	go g.spool.Prepare()

	executor := supervise.Start(func(ctx context.Context) {
		run := func(ctx context.Context) (bool, error) { return false, g.commands.Run(ctx) }
		supervise.Repeat(ctx, 5*time.Second, run, g.health.Of("commands").Failures("down", "see the spool's alarms"))
	})
	g.health.Watch(ctx)

	executor.Cancel()
	g.changing.Lock()
	defer g.changing.Unlock()
	g.running = false
	g.stopNetworkTasks()
	g.stop(g.parts.inputs.all(), g.parts.senders.all(), executor)
	g.stopNotifier()
	supervise.StopAll(time.Second, supervise.Start(func(context.Context) { _, _ = g.health.Save(), g.figures.Close() })) // a spool that cannot be written has its own alarm
}

// Close saves the spool and unlocks it.
func (g *Gateway) Close() error { return g.disk.Close() }

// Config returns the config in force. The caller must not change it.
func (g *Gateway) Config() *config.Config { return g.parts.Config() }

// Admin returns this gateway's server. Before Run, the caller sets its Version, and its Reload if it can have one.
func (g *Gateway) Admin() *admin.Server { return g.admin() }

func (g *Gateway) newAdmin() *admin.Server {
	return &admin.Server{
		Config: g.Config, Health: g.health, Store: g.store, Writer: g.writer, Commands: g.commands, Ledger: g.ledger,
		Pulled: g.parts.pulled, Tap: g.parts.tap, Alive: g.Alive, Figures: g.figures, Network: g.network, Log: g.log,
		Values: &values.Reader{Spool: g.spool, Config: g.Config, Series: g.ledger.Series, Status: g.health.Status},
	}
}

// Alive returns nil once the spool and every sink's loop have shown that they are not stuck.
// A link that is down, or a disk that is full, is no reason to restart, and does not count.
func (g *Gateway) Alive(ctx context.Context) error {
	synced := supervise.Start(func(context.Context) { _ = g.spool.Sync() }) // a failure has its own alarm
	select {
	case <-synced.Done:
	case <-ctx.Done():
		return errors.New("a write to the spool does not return")
	}
	for _, s := range g.parts.senders.all() {
		if err := s.Ping(ctx); err != nil {
			return err
		}
	}
	return nil
}
