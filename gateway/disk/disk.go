// Package disk keeps the spool at its path as disks are mounted and unmounted there. When the path leads
// to another folder, it opens the spool in that one and moves the backlog over. It reports to package health.
package disk

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"stationgate/gateway/commands"
	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/health"
	"stationgate/gateway/ingest"
	"stationgate/gateway/supervise"
	"stationgate/plugins"
	"stationgate/spool"
)

const (
	// The path is looked at after each mount, and otherwise this often: in trouble, and while all is well.
	troubleEvery, checkEvery = 500 * time.Millisecond, 15 * time.Second
	// After this long with no folder to write to, the daemon exits. The service's next start makes one.
	patience = 5 * time.Minute
)

// Disk is the spool that is in use, and any others that have been at its path.
type Disk struct {
	Spool *spool.Spool

	settings config.Spool
	former   []*spool.Spool // those whose backlog has yet to move into Spool, oldest first
	next     *spool.Spool   // the one that the path now leads to
	alarms   *health.Reporter
	commands *commands.Executor // takes over the former spools' journals
}

// Open opens and locks the spool, and any folders from spool.Covered, whose backlog TakeOver then moves into it.
func Open(settings config.Spool, covered []*os.Root, log *slog.Logger) (*Disk, error) {
	sp, err := open(settings)
	if err != nil {
		return nil, err
	}
	d := &Disk{Spool: sp, settings: settings}
	for _, root := range covered {
		if hidden, err := spool.OpenCovered(root, Limits(settings)); err == nil {
			d.former = append(d.former, hidden)
		} else {
			log.Error("a spool beneath the mounted disk cannot be opened", "error", err)
		}
	}
	return d, nil
}

func open(c config.Spool) (*spool.Spool, error) {
	if _, err := c.Dir.Nearest(); err != nil {
		return nil, fmt.Errorf("spool: %w", err)
	}
	return spool.Open(string(c.Dir), Limits(c))
}

// Limits returns the spool's form of its settings.
func Limits(c config.Spool) spool.Limits {
	return spool.Limits{
		Keep: c.Keep.Std(), Quota: int64(c.Quota), Reserve: int64(c.Reserve), DropOldest: c.WhenFull == config.DropOldest,
		SpareNewest: c.AtReceiver,
		Expendable: func(rec spool.Record) bool {
			s, err := new(envelope.Opener).Open(rec)
			return err == nil && s.Expendable()
		},
	}
}

// Watch returns nil when ctx ends, or when the spool's path leads to another folder that can be
// written. In that case, stop all that uses Spool, and call Move.
func (d *Disk) Watch(ctx context.Context) error {
	mounted := make(chan struct{}, 1)
	defer supervise.OnMount(func() { plugins.Wake(mounted) })()
	for worked, calm := time.Now(), false; plugins.Sleep(ctx, troubleEvery); {
		if calm {
			select {
			case <-mounted:
			case <-time.After(checkEvery):
			case <-ctx.Done():
			}
			calm, worked = false, time.Now()
			continue // Whoever has mounted a disk gets a moment to make the spool's folder on it.
		}
		d.takeOver()
		// A spool that was closed here is opened again even if its path leads to the same folder.
		if !d.Spool.Displaced() && !d.alarms.Standing("gone") {
			d.alarms.Clear("displaced")
			calm, worked = len(d.former) == 0, time.Now()
			continue
		}
		next, err := open(d.settings)
		if err == nil {
			if err = next.Refusal(); err == nil {
				d.next = next
				return nil
			}
			_ = next.Close() // it is read-only
		}
		if d.Spool.Failure() == nil {
			worked = time.Now()
			d.alarms.Alarm("displaced", "a disk was mounted or unmounted at the spool's path, which cannot be used now: "+err.Error(),
				"bulletins are kept in the folder that was there before; mount the disk, and let the daemon's user write to it")
			continue
		}
		_ = d.Spool.Close() // open files would keep the disk from being checked and mounted again
		d.alarms.Clear("displaced")
		d.alarms.Alarm("gone", "the spool's disk is gone, and its path cannot be used without it: "+err.Error(), "bring the disk back")
		if time.Since(worked) > patience {
			return fmt.Errorf("the spool's disk has been gone for %v: %w", patience, err)
		}
	}
	return nil
}

// Move makes the folder that Watch found the one in use. TakeOver then moves the backlog there.
func (d *Disk) Move() { d.Spool, d.next, d.former = d.next, nil, append(d.former, d.Spool) }

// TakeOver moves the backlog and the commands of the former spools into Spool, and reports whether there are any.
// What it cannot move yet, Watch does.
func (d *Disk) TakeOver(executor *commands.Executor, alarms *health.Reporter) (found bool) {
	d.commands, d.alarms, found = executor, alarms, len(d.former) > 0
	d.takeOver()
	return found
}

// takeOver moves what it can of the former spools' backlog. A disk that has failed keeps its own until it is back.
func (d *Disk) takeOver() {
	for ; len(d.former) > 0; d.former = d.former[1:] {
		from := d.former[0]
		err := d.commands.Adopt(from.Scope(ingest.CommandsScope).Scan)
		if err == nil {
			err = d.Spool.TakeOver(from, ingest.CommandsScope)
		}
		if err != nil && from.Failure() == nil {
			d.alarms.Alarm("moving", "part of the backlog is still in the folder that was at the spool's path before: "+err.Error(),
				"it follows as soon as it can; restore the link, or free disk space")
			return
		}
		_ = from.Close() // either it is closed, or its disk has failed
	}
	d.alarms.Clear("moving")
}

// Close saves and unlocks every spool that is open.
func (d *Disk) Close() error {
	for _, other := range append(d.former, d.next) {
		if other != nil {
			_ = other.Close() // at worst, what has moved is repeated
		}
	}
	return d.Spool.Close()
}
