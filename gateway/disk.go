package gateway

import (
	"context"
	"fmt"
	"time"

	"stationgate/gateway/commands"
	"stationgate/spool"
)

const (
	diskCheckEvery = 500 * time.Millisecond
	// After this long with no folder to write to, the daemon exits. The service's next start makes one.
	diskPatience = 5 * time.Minute
)

// disk follows the spool's path as disks are mounted and unmounted there.
type disk struct {
	spool  *spool.Spool
	former []*spool.Spool // those whose backlog has yet to move into spool, oldest first
	next   *spool.Spool   // the one that the path now leads to
	alarms *reporter

	commands *commands.Executor // takes over the former spools' journals
}

// WatchDisk returns nil when ctx ends, or when the spool's path leads to another folder that can be
// written. In that case, stop Run and call Reopen.
func (g *Gateway) WatchDisk(ctx context.Context) error {
	d := g.disk
	for worked := time.Now(); sleep(ctx, diskCheckEvery); {
		d.takeOver()
		// A spool that was closed here is opened again even if its path leads to the same folder.
		if !d.spool.Displaced() && !d.alarms.standing("gone") {
			d.alarms.Clear("displaced")
			worked = time.Now()
			continue
		}
		next, err := openSpool(g.Config().Spool)
		if err == nil {
			if err = next.Refusal(); err == nil {
				d.next = next
				return nil
			}
			_ = next.Close() // it is read-only
		}
		if d.spool.Failure() == nil {
			worked = time.Now()
			d.alarms.Alarm("displaced", "a disk was mounted or unmounted at the spool's path, which cannot be used now: "+err.Error(),
				"bulletins are kept in the folder that was there before; mount the disk, and let the daemon's user write to it")
			continue
		}
		_ = d.spool.Close() // open files would keep the disk from being checked and mounted again
		d.alarms.Clear("displaced")
		d.alarms.Alarm("gone", "the spool's disk is gone, and its path cannot be used without it: "+err.Error(), "bring the disk back")
		if time.Since(worked) > diskPatience {
			return fmt.Errorf("the spool's disk has been gone for %v: %w", diskPatience, err)
		}
	}
	return nil
}

// Reopen returns a gateway on the folder that WatchDisk found, with the backlog of g, which it replaces.
func (g *Gateway) Reopen() (*Gateway, error) {
	return assemble(g.Config(), g.log, g.disk.next, append(g.disk.former, g.disk.spool))
}

// takeOver moves what it can of the former spools' backlog. A disk that has failed keeps its own until it is back.
func (d *disk) takeOver() {
	for ; len(d.former) > 0; d.former = d.former[1:] {
		from := d.former[0]
		err := d.commands.Adopt(scope{from, commandsScope}.Scan)
		if err == nil {
			err = d.spool.TakeOver(from, commandsScope)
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

// review brings the alarms about the disk up to date.
func (d *disk) review() {
	mount := d.spool.MissingMount()
	d.alarms.set(mount != "", "unmounted", "the spool's disk is not mounted at "+mount+", so bulletins are kept in the folder beneath",
		"mount it, and both backlogs are sent; if it is gone for good, take it out of /etc/fstab and delete the spool's file awaits-disk")
	err := d.spool.Refusal()
	d.alarms.set(err != nil && !d.alarms.standing("gone"), "read-only", fmt.Sprint("the spool's folder cannot be written: ", err),
		"check the disk, and mount it for writing; intake resumes by itself")
}

func (d *disk) close() error {
	for _, other := range append(d.former, d.next) {
		if other != nil {
			_ = other.Close() // at worst, what has moved is repeated
		}
	}
	return d.spool.Close()
}
