package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/durable"
)

// takeWhole takes a file as one bulletin, once it is whole.
func (r *reader) takeWhole(f *waiting, file *source, had record) (wait time.Duration, err error) {
	switch size := plugins.Size(file.Size); {
	case size > r.MaxSize:
		problem := fmt.Sprintf("%q has %d bytes, which is over the limit of %v for a bulletin", r.full(f.rel), size, r.MaxSize)
		return 0, &fileError{alarm: tooLarge, problem: problem, permanent: true}
	case size == 0:
		r.index.set(f.rel, f.stamp)
		return 0, nil
	case !r.unchangedFor(f, settle):
		return settle, nil
	}
	// The file is read to where the batch will put it, so that a large one is in memory only once.
	r.batch.bodies = slices.Grow(r.batch.bodies, int(file.Size))
	body := r.batch.bodies[len(r.batch.bodies):][:file.Size]
	_, readErr := io.ReadFull(file, body)
	if after, err := file.Stat(); err == nil && stampOf(after) != f.stamp {
		f.stamp, f.since = stampOf(after), r.now
		return settle, nil
	} else if err := errors.Join(readErr, err); err != nil {
		return 0, r.unreadable(f.rel, err)
	}

	name := path.Base(f.rel)
	now := record{version: had.version, Stamp: f.stamp, Facts: had.Facts &^ ignored, Sent: hashedPrefix{file.Size, checksum(0, body)}, Revision: had.Revision}
	b := r.Whole(name, body, file.info.ModTime())
	send := had.Sent != now.Sent
	if !send && b.Observed.IsZero() && b.Fault == "" { // Without a time, equal content is a new reading if it was written again.
		send, _ = r.overwritten(&had, f, file)
		send = send || r.replaced(&had, file)
	}
	if send {
		if wait := r.waitFor(name, body); !r.unchangedFor(f, wait) {
			return wait, nil
		}
		first := had.Sent.End == 0 || had.is(onlyHeld)
		if now.set(onlyHeld, first && b.Fault != ""); !first {
			now.Revision = nextRevision(had.Revision, file.version)
		}
		b.Path = f.rel
		addRevision(&b, now.Revision)
		r.batch.add(b)
	}
	r.updateRecord(&now, f, file.version)
	r.batch.put(fileKey(f.rel), now.encode())
	r.index.set(f.rel, f.stamp)
	// A held file is not removed, since its writer may finish it. Others stay for quiet, in case more is appended.
	if delete(r.sent, f.rel); r.after() != Leave && b.Fault == "" {
		r.sent[f.rel] = &waiting{fileStat: f.fileStat, noticed: r.now, since: f.since, due: f.since.Add(r.Quiet.Std())}
	}
	return 0, nil
}

// waitFor returns for how long a file must have been unchanged before it is taken.
func (r *reader) waitFor(name string, body []byte) time.Duration {
	switch found, missing := bulletin.EndMarker(name, body); {
	case found:
		return settle
	case missing != "":
		return r.patience()
	}
	return r.Quiet.Std()
}

// removeSent moves or deletes the files that have been accepted and are due, unless they have changed since.
func (r *reader) removeSent() {
	for _, f := range r.sent {
		if f.due.After(r.now) {
			continue
		}
		delete(r.sent, f.rel)
		r.watchdog.arm()
		info, err := os.Lstat(r.full(f.rel))
		switch {
		case errors.Is(err, fs.ErrNotExist): // its position stays, in case only the share is gone
			r.index.set(f.rel, unread)
			continue
		case err != nil:
		case stampOf(info) != f.stamp:
			r.mailbox.hint(f.rel, appeared)
			continue
		case r.after() == Delete:
			err = os.Remove(r.full(f.rel))
		default:
			err = move(r.full(f.rel), filepath.Join(string(r.MoveTo), f.rel), info)
		}
		if err == nil {
			r.batch.put(fileKey(f.rel), nil)
			r.index.remove(f.rel)
			continue
		}
		r.index.set(f.rel, unread)
		problem := fmt.Sprintf("cannot %s %q: %v", r.after(), r.full(f.rel), cause(err))
		r.postpone(f, &fileError{alarm: notRemoved, problem: problem})
	}
}

// move never overwrites: a name that is taken gets a number.
func move(from, to string, info fs.FileInfo) error {
	if err := durable.MkdirAll(filepath.Dir(to), 0o750); err != nil {
		_, why := plugins.Path(filepath.Dir(to)).Nearest()
		return cmp.Or(why, err)
	}
	ext := filepath.Ext(to)
	stem := strings.TrimSuffix(to, ext)
	for n := 2; ; n++ {
		if _, err := os.Lstat(to); errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		to = fmt.Sprintf("%s.%d%s", stem, n, ext)
	}
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	body, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(to, body, info.Mode().Perm()); err != nil {
		return err
	}
	if err := os.Remove(from); err != nil {
		return errors.Join(err, os.Remove(to)) // or each retry would leave another copy
	}
	return nil
}
