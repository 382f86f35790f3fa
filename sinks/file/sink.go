package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
	"stationgate/plugins/durable"
	"stationgate/sinks/internal/naming"
)

// These modes are narrowed by the umask. They let the folder's group collect and delete the files.
const (
	dirMode  = 0o775
	fileMode = 0o664
)

// A format is one way to lay bulletins out in the folder.
type format interface {
	// cost is the disk space that the envelope will take, or more.
	cost(e *plugins.Envelope) int64
	// write returns nil once all of the batch is synced.
	write(batch []placed) error
}

type sink struct {
	format
	dropFolder
	folders *folders
	monitor plugins.Monitor
	space   *space
	step    int // how many bulletins share a sync
}

// Open makes the folder if it is missing.
func (c *Config) Open(_ context.Context, env plugins.Env) (plugins.Sink, error) {
	dir := filepath.Clean(string(c.Dir.Root()))
	template, err := naming.ParseFolder(string(c.Dir))
	if err == nil {
		err = makeDir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("dir: %w", err)
	}
	s := &sink{
		folders:    newFolders(dir, template, c.commandDir()),
		monitor:    env.Monitor,
		dropFolder: dropFolder{dir: c.commandDir()},
		space:      &space{dir: dir, quota: int64(c.Quota), minFree: int64(c.MinFree), used: -1, deep: template.Varies()},
	}
	files := &files{folders: s.folders, prefix: naming.HiddenPrefix(env)}
	if err := s.try(files.prefix); err != nil {
		return nil, fmt.Errorf("dir: %w", err)
	}
	if c.Format == JSONL {
		lines := &lines{folders: s.folders, name: naming.Safe(env.Name) + linesSuffix, roll: int64(c.Roll)}
		if lines.recent, err = openRecent(dir, files.prefix); err != nil {
			return nil, fmt.Errorf("dir: %w", err)
		}
		s.format, s.step = lines, 4096
		return s, nil
	}
	if err := files.removeLeftovers(); err != nil {
		return nil, fmt.Errorf("dir: %w", err)
	}
	s.format, s.step = files, 256
	return s, nil
}

// try makes sure that a file can be made in the folder, and raises an alarm if there is no room for one.
// A fallback may have nothing to write until the day when it is needed.
func (s *sink) try(prefix string) error {
	_, err := s.space.claim(make([]plugins.Envelope, 1), func(*plugins.Envelope) int64 { return block })
	if s.space.used = -1; plugins.AsRefusal(err) != nil {
		s.monitor.Alarm("disk", err.Error(), "bulletins wait in the spool until there is room")
		return nil
	}
	s.monitor.Clear("disk")
	return tryFile(s.space.dir, prefix)
}

// tryFile makes, renames and removes a hidden file. Its name takes as much of a FAT folder as a bulletin's.
func tryFile(dir, prefix string) error {
	stem := filepath.Join(dir, prefix+"trial-of-making-a-file-")
	from, to := stem+"1"+naming.PartSuffix, stem+"2"+naming.PartSuffix
	_ = os.Remove(to) // Only a crash leaves it.
	f, _, err := openPlain(from, os.O_WRONLY|os.O_CREATE)
	if err == nil {
		if err = cmp.Or(f.Close(), renameNew(from, to)); err == nil {
			return os.Remove(to)
		}
		_ = os.Remove(from) // The first error is the one to tell.
	}
	return explainFull(dir, err)
}

// Send writes in steps, so that answers keep coming from a slow disk.
func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	if err := checkMounted(s.space.dir); err != nil {
		return err
	}
	for next := 0; next < len(batch); {
		if err := ctx.Err(); err != nil {
			return err
		}
		step := batch[next:min(next+s.step, len(batch))]
		n, err := s.space.claim(step, s.cost)
		switch refusal := plugins.AsRefusal(err); {
		case err == nil:
			if err := s.store(batch, next, next+n, answer); err != nil {
				return err
			}
			s.monitor.Clear("disk")
			next += n
			continue
		case refusal == nil:
			return err
		case refusal.Final:
			n = 1
		default:
			n = len(batch) - next // Refuse the rest too, or a smaller bulletin that still fits would overtake this one.
		}
		for range n {
			answer(next, err)
			next++
		}
	}
	return nil
}

// store writes batch[from:to], and answers for each. A folder that cannot be used holds up only its own streams.
func (s *sink) store(batch []plugins.Envelope, from, to int, answer plugins.Answer) error {
	step, usable := make([]placed, 0, to-from), map[string]bool{}
	for i := from; i < to; i++ {
		if batch[i].Withdrawn() {
			answer(i, plugins.ErrWithdrawn)
			continue
		}
		dir := s.folders.of(&batch[i])
		if !usable[dir] {
			if err := s.folders.prepare(dir); err != nil {
				answer(i, &plugins.Refusal{Err: err, Wait: time.Second})
				continue
			}
			usable[dir] = true
		}
		step = append(step, placed{&batch[i], i, dir})
	}
	if err := s.write(step); err != nil {
		return explainFull(s.space.dir, err)
	}
	for _, b := range step {
		answer(b.index, nil)
	}
	return nil
}

func (*sink) Close() error { return nil }

// makeDir makes a folder durably, unless it seems to lie on a share that is not mounted.
func makeDir(dir string) error {
	if _, err := nearest(dir); err != nil {
		return err
	}
	return durable.MkdirAll(dir, dirMode)
}

// nearest returns dir, or else the nearest folder above it that exists. It fails if that folder is empty and
// more than one level up. That is how the mount point of an unmounted share looks, and bulletins would then be
// written to the disk beneath it.
func nearest(dir string) (string, error) {
	base, err := plugins.Path(dir).Nearest()
	if err != nil {
		return "", err
	}
	if dir = filepath.Clean(dir); base != dir && base != filepath.Dir(dir) {
		if entries, err := os.ReadDir(base); err == nil && len(entries) == 0 {
			return "", fmt.Errorf("the folder %s does not exist; create it, or mount its share", filepath.Dir(dir))
		}
	}
	return base, checkMounted(base)
}

// walk visits a folder's entries without holding them all in memory.
func walk(dir string, visit func(fs.DirEntry)) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		entries, err := f.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			visit(entry)
		}
	}
}

// openPlain opens a file that someone else may have put there, neither following a link nor
// waiting on a pipe.
func openPlain(path string, flag int) (*os.File, fs.FileInfo, error) {
	f, err := os.OpenFile(path, flag|unix.O_NOFOLLOW|unix.O_NONBLOCK, fileMode)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a plain file", path)
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}
