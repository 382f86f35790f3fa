package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/spool"
)

// Gateway is a spool, with the inputs and sinks that the config gives it.
type Gateway struct {
	log      *slog.Logger
	spool    *spool.Spool
	disk     *disk
	alarms   *alarms
	ledger   *gaps.Ledger
	commands *commands.Executor
	started  time.Time

	plan atomic.Pointer[plan]

	changing sync.Mutex // held while inputs and sinks are started or stopped
	running  bool

	mu      sync.Mutex
	inputs  map[string]*input
	routes  map[string]*route
	history []Sample

	dropped, discarded int64 // the spool's counts when they were last looked at
}

// Open opens and locks the spool, and takes over the backlog of any folders from spool.Covered.
// Nothing is read or sent until Run.
func Open(cfg *config.Config, log *slog.Logger, covered ...*os.Root) (*Gateway, error) {
	sp, err := openSpool(cfg.Spool)
	if err != nil {
		return nil, err
	}
	var former []*spool.Spool
	for _, root := range covered {
		if hidden, err := spool.OpenCovered(root, limitsOf(cfg.Spool)); err == nil {
			former = append(former, hidden)
		} else {
			log.Error("a spool beneath the mounted disk cannot be opened", "error", err)
		}
	}
	return assemble(cfg, log, sp, former)
}

func openSpool(c config.Spool) (*spool.Spool, error) {
	if _, err := c.Dir.Nearest(); err != nil {
		return nil, fmt.Errorf("spool: %w", err)
	}
	return spool.Open(string(c.Dir), limitsOf(c))
}

func assemble(cfg *config.Config, log *slog.Logger, sp *spool.Spool, former []*spool.Spool) (_ *Gateway, err error) {
	g := &Gateway{
		log: log, spool: sp, alarms: newAlarms(log), started: time.Now(),
		inputs: map[string]*input{}, routes: map[string]*route{}, dropped: sp.Usage().Dropped, discarded: sp.Usage().Discarded,
	}
	g.disk = &disk{spool: sp, former: former, alarms: g.alarms.of("spool")}
	g.plan.Store(newPlan(cfg))
	if g.commands, err = commands.Open(commandHost{g, scope{sp, commandsScope}}, log); err == nil {
		g.disk.commands = g.commands
		g.disk.takeOver()
		g.ledger, err = gaps.Open(scope{sp, gapsScope})
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	if len(sp.Damaged())+len(former) > 0 { // another folder's journal may know more of a waiting command
		g.commands.Distrust()
	}
	if err := g.ledger.Prune(func(input string) bool { _, configured := cfg.Inputs[input]; return configured }); err != nil {
		log.Warn("the gaps of removed inputs are kept until the next start", "error", err)
	}
	return g, nil
}

func limitsOf(c config.Spool) spool.Limits {
	return spool.Limits{
		Keep: c.Keep.Std(), Quota: int64(c.Quota), Reserve: int64(c.Reserve), DropOldest: c.WhenFull == config.DropOldest,
		Expendable: func(rec spool.Record) bool {
			s, err := new(envelope.Opener).Open(rec)
			return err == nil && s.Damaged()
		},
	}
}

// Run collects and delivers until ctx ends. It then takes at most inputStopTime and sinkStopTime,
// whatever is stuck.
func (g *Gateway) Run(ctx context.Context) error {
	g.changing.Lock()
	g.running = true
	g.apply(g.Config(), g.Config())
	g.changing.Unlock()
	go g.spool.Prepare()

	executor := start(func(ctx context.Context) {
		supervise(ctx, g.alarms.of("commands"), "down", "see the spool's alarms", 5*time.Second,
			func(ctx context.Context) (bool, error) { return false, g.commands.Run(ctx) })
	})
	g.keepHistory(ctx)

	executor.cancel()
	g.changing.Lock()
	defer g.changing.Unlock()
	g.running = false
	g.stop(func(*input) bool { return true }, func(*route) bool { return true }, executor)
	return nil
}

// Close saves the spool and unlocks it.
func (g *Gateway) Close() error { return g.disk.close() }

// Config returns the config in force. The caller must not change it.
func (g *Gateway) Config() *config.Config { return g.plan.Load().Config }

// Commands returns the executor of commands.
func (g *Gateway) Commands() *commands.Executor { return g.commands }

// Completeness returns the state of every slot of every series between two times.
func (g *Gateway) Completeness(from, to time.Time) ([]gaps.Map, error) {
	return g.ledger.Maps(from, to)
}

// Pulled returns the handler of a sink from which a local program fetches.
func (g *Gateway) Pulled(sink string) (http.Handler, error) {
	g.mu.Lock()
	r := g.routes[sink]
	g.mu.Unlock()
	if r == nil || !r.traits.Pulled {
		return nil, fmt.Errorf(`there is no sink named %q with type = "pull"`, sink)
	}
	if l := r.endpoints[0].link.Load(); l != nil && l.ctx.Err() == nil {
		if handler, ok := l.sink.(http.Handler); ok {
			return handler, nil
		}
	}
	return nil, fmt.Errorf("sink %s is not open yet: try again", sink)
}

// errRecalled ends a link that is opened again at once, with no alarm.
var errRecalled = errors.New("recalled")

// recall takes back what the chosen pull sinks have on offer, since some of it is no longer owed.
func (g *Gateway) recall(chosen func(sink string) bool) {
	_, routes := g.parts()
	for _, r := range routes {
		if l := r.endpoints[0].link.Load(); l != nil && r.traits.Pulled && chosen(r.name) {
			l.fail(errRecalled)
		}
	}
}

// Alive returns nil once the spool and every sink's loop have shown that they are not stuck.
// A link that is down, or a disk that is full, is no reason to restart, and does not count.
func (g *Gateway) Alive(ctx context.Context) error {
	synced := start(func(context.Context) { _ = g.spool.Sync() }) // a failure has its own alarm
	select {
	case <-synced.done:
	case <-ctx.Done():
		return errors.New("a write to the spool does not return")
	}
	_, routes := g.parts()
	for _, r := range routes {
		select {
		case r.ping <- struct{}{}:
		case <-r.task.done:
		case <-ctx.Done():
			return fmt.Errorf("delivery to sink %s is stuck", r.name)
		}
	}
	return nil
}
