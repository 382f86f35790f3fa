package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

// Check implements plugins.Checker. With live it counts what a first start would send.
func (c *Config) Check(ctx context.Context, env plugins.Env, live bool) (notes []string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The work has a goroutine of its own, since nothing interrupts a call into a hung share.
	var found []string
	done, hung := make(chan error, 1), time.NewTimer(hungAfter)
	go func() {
		err := c.checkAccess()
		if err == nil && live {
			found, err = c.describeFiles(ctx, env.Resumes, func() { hung.Reset(hungAfter) })
		}
		done <- err
	}()
	select {
	case err := <-done:
		return found, err
	case <-ctx.Done():
		return nil, fmt.Errorf("dir: gave up on reading %s: %w", c.Dir, ctx.Err())
	case <-hung.C:
		return nil, fmt.Errorf("dir: %s does not answer; check the share's server and the network", c.Dir)
	}
}

func (c *Config) checkAccess() error {
	dir := string(c.Dir)
	switch info, err := os.Stat(dir); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("dir: the folder %s does not exist; create it, mount its share, or correct the path", dir)
	case errors.Is(err, unix.ELOOP):
		return fmt.Errorf("dir: %s is a link that leads round in a circle", dir)
	case err == nil && !info.IsDir():
		return fmt.Errorf("dir: %s is a file; name its folder, and set include = [%q]", dir, info.Name())
	}
	if err := unix.Access(dir, unix.R_OK|unix.X_OK); err != nil {
		return fmt.Errorf("dir: cannot read %s: %w; let the gateway's user read it", dir, err)
	}
	if c.after() == Leave {
		return nil
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("after: cannot %s files in %s: %w; let the gateway's user write to it", c.after(), dir, err)
	}
	if c.MoveTo == "" {
		return nil
	}
	to, err := c.MoveTo.Nearest()
	if err != nil {
		return fmt.Errorf("move_to: %w", err)
	}
	if err := unix.Access(to, unix.W_OK); err != nil {
		return fmt.Errorf("move_to: cannot write to %s: %w; let the gateway's user write to it", to, err)
	}
	return nil
}

func (c *Config) describeFiles(ctx context.Context, resumes bool, progress func()) ([]string, error) {
	var send, old, large, unnamed int
	var size int64
	oldest := time.Now()
	err := newFilter(c).walk(ctx, c, ".", progress, func(_ string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case info.Size() == 0, c.appends() && isArchive(info.Name()):
		case c.IgnoreOlder > 0 && plugins.ClockIsSet(time.Now()) && time.Since(info.ModTime()) > c.IgnoreOlder.Std():
			old++
		case !c.appends() && plugins.Size(info.Size()) > c.MaxSize:
			large++
		default:
			if send, size = send+1, size+info.Size(); info.ModTime().Before(oldest) {
				oldest = info.ModTime()
			}
			if !c.appends() && c.Identify(info.Name()).Kind == plugins.Other {
				unnamed++
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("dir: %w; let the gateway's user read it, or exclude it", err)
	}
	notes := []string{"a first start would send " + countFiles(send)}
	if resumes {
		notes[0] = fmt.Sprintf("it has %s; the spool remembers what it has read, and only the rest will be sent", countFiles(send))
	} else if send > 0 {
		notes[0] += fmt.Sprintf(" (%v), the oldest from %s; ignore_older limits that", plugins.Size(size), oldest.Format(time.DateOnly))
	}
	note := func(n int, text string) {
		if n > 0 {
			notes = append(notes, countFiles(n)+text)
		}
	}
	note(old, " would be left out by ignore_older")
	note(large, fmt.Sprintf(" would be refused as over the limit of %v", c.MaxSize))
	note(unnamed, ` would go up as kind "other"; names maps a site's own names to kinds`)
	return notes, nil
}

func countFiles(n int) string {
	if n == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%d files", n)
}
