package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"stationgate/plugins"
)

// reader takes in the files that the scanner points to: those that have just changed first, then the backlog.
type reader struct {
	*watch
	watchdog *watchdog
	waiting  map[string]*waiting
	backlog  *backlog
	resumeAt time.Time // when the backlog's next file can be ready
	progress bool      // Some file of this backlog has been read.
	now      time.Time // This round started then, and uses that time for all of its files.
	own      ownFiles  // It is nil until this round has opened a file.
	buf      []byte
	held     map[heldFrame]struct{}
	copies   map[string]string // This has, by the original's path, the copies found in this backlog.
	batch    batch
	sent     map[string]*waiting // to be moved or deleted once they are accepted, and due
}

func newReader(w *watch) *reader {
	return &reader{watch: w, waiting: map[string]*waiting{}, sent: map[string]*waiting{}, held: map[heldFrame]struct{}{}, copies: map[string]string{}}
}

// waiting is a file that is to be looked at, or looked at again, when it is due.
type waiting struct {
	fileStat
	noticed   time.Time
	since     time.Time // it has had its stamp since then
	due       time.Time
	fileError *fileError
	events    event // since its record was last brought up to date

	// Only in append mode:
	unverified time.Time         // since when only the ends of what was sent have been checked
	unsent     *plugins.Bulletin // a last row that waits for its end
	unsentAt   time.Time
}

const (
	settle          = 200 * time.Millisecond // lets a writer add the line end after an end marker
	retryAfterError = 5 * time.Second
	maxFileErrors   = 1000
	filesPerRound   = 1000 // After so many files of the backlog, new files are read first.
)

func (r *reader) run(ctx context.Context) error {
	r.watchdog = newWatchdog(ctx, r.watch, "file-hung")
	defer r.watchdog.disarm()
	for {
		if err := r.round(ctx); err != nil {
			return err
		}
		r.watchdog.disarm()
		var due <-chan time.Time
		if next, found := r.nextDue(); found {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.mailbox.wakeReader:
		case <-due:
		}
	}
}

func (r *reader) nextDue() (next time.Time, found bool) {
	next, found = r.resumeAt, r.backlog != nil
	for _, files := range [...]map[string]*waiting{r.waiting, r.sent} {
		for _, f := range files {
			if !found || f.due.Before(next) {
				next, found = f.due, true
			}
		}
	}
	return next, found
}

// round reads the waiting files that are due, and then a part of the backlog.
func (r *reader) round(ctx context.Context) error {
	hints, found := r.mailbox.takeForReader()
	for rel, e := range hints {
		r.enqueue(rel, e)
	}
	if r.now, r.own = time.Now(), nil; found != r.backlog {
		r.backlog, r.resumeAt, r.progress = found, r.now, false
	}
	if r.backlog == nil {
		clear(r.copies)
	}
	var due []*waiting
	for _, f := range r.waiting {
		if f.since.IsZero() {
			if f.since, f.due = r.now, r.now; !r.appends() {
				f.due = r.now.Add(settle)
			}
		}
		if !f.due.After(r.now) {
			due = append(due, f)
		}
	}
	slices.SortFunc(due, func(a, b *waiting) int { return oldestFirst(a.fileStat, b.fileStat) })
	for _, f := range due {
		if err := r.process(ctx, f); err != nil {
			return err
		}
	}
	// The backlog may name one of those files, so their records are stored before it is read.
	if err := r.flush(ctx); err != nil {
		return err
	}
	if err := r.readBacklog(ctx); err != nil {
		return err
	}
	r.updateAlarms()
	return r.closeBacklog(ctx)
}

// enqueue puts a hinted path on the waiting list.
func (r *reader) enqueue(rel string, e event) {
	r.watchdog.arm()
	info, err := os.Lstat(r.full(rel))
	f := r.waiting[rel]
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err == nil && info.IsDir():
		if e != touched && r.filter.folder(rel) {
			r.mailbox.askFolder(rel)
		}
	case !r.filter.file(rel), f != nil && f.fileError != nil:
	case f == nil && len(r.waiting) >= maxWaiting:
		r.mailbox.askSweep()
	default:
		if f == nil {
			f = &waiting{fileStat: fileStat{rel: rel}, noticed: time.Now()}
			r.waiting[rel] = f
		}
		f.events |= e
		if f.since = (time.Time{}); err == nil {
			f.fileStat = r.newFileStat(rel, info.ModTime().UnixNano(), stampOf(info))
		}
	}
}

// readBacklog takes in the next part of the backlog, strictly in order.
func (r *reader) readBacklog(ctx context.Context) error {
	b := r.backlog
	for n := 0; b != nil && len(b.files) > 0 && n < filesPerRound && !r.resumeAt.After(r.now); n++ {
		f := &waiting{fileStat: b.files[0], noticed: b.at, since: b.at}
		if had, _ := r.index.see(f.rel); r.waiting[f.rel] == nil && had != f.stamp {
			if err := r.process(ctx, f); err != nil {
				return err
			}
			// The backlog pauses for a file that will be ready soon, to keep the order. It passes one that is still changing.
			if r.waiting[f.rel] != nil && f.fileError == nil && f.since.Equal(b.at) && f.due.Sub(b.at) <= max(r.Quiet.Std(), settle) {
				delete(r.waiting, f.rel)
				r.resumeAt = f.due
				break
			}
			r.progress = r.progress || f.fileError == nil
		}
		b.files[0], b.files = fileStat{}, b.files[1:]
	}
	return r.flush(ctx)
}

func (r *reader) closeBacklog(ctx context.Context) error {
	b := r.backlog
	if b == nil || len(b.files) > 0 {
		return nil
	}
	defer plugins.Wake(r.mailbox.wakeScanner)
	defer r.mailbox.backlog.Store(nil)
	if r.backlog = nil; b.more && r.progress {
		r.mailbox.askSweep()
	}
	if b.anyGone && !b.more {
		return r.forget(ctx)
	}
	return nil
}

// process reads one file, and leaves it on the waiting list if it needs another look.
// A problem with the file becomes an alarm, and is not returned.
func (r *reader) process(ctx context.Context, f *waiting) error {
	wait, err := r.readFile(ctx, f)
	delete(r.waiting, f.rel)
	if t, ok := errors.AsType[*fileError](err); ok {
		f.noticed = r.now // Time spent with a problem does not count towards the never-quiet alarm.
		r.postpone(f, t)
		return nil
	}
	if f.fileError = nil; wait > 0 {
		f.due, r.waiting[f.rel] = f.since.Add(wait), f
	}
	if err != nil {
		return err
	}
	return r.commitIfFull(ctx)
}

func (r *reader) postpone(f *waiting, t *fileError) {
	// If the list is full the file is dropped. The index does not have it as read, so a sweep finds it again.
	if f.fileError, f.due = t, r.now.Add(retryAfterError); len(r.waiting) < maxFileErrors {
		r.waiting[f.rel] = f
	}
}

// readFile reads what is ready of a file. If wait is not 0, the rest is ready once the file has been unchanged for that long.
func (r *reader) readFile(ctx context.Context, f *waiting) (wait time.Duration, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	r.watchdog.arm()
	file, err := r.open(f.rel)
	if err == nil {
		defer file.Close()
	}
	// An earlier lookup in this round is enough for a file that has not changed since before the round.
	if r.own == nil || err != nil || stampOf(file.info) != f.stamp {
		r.own = r.ownFiles()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || r.isOwn(f.rel, r.own):
		r.holdUnsent(f)
		return 0, nil
	case err != nil:
		return 0, r.unreadable(f.rel, err)
	case idAt(r.full(f.rel)) != idOf(file.info):
		// The path has come to lead elsewhere, so isOwn may have judged another file than the open one.
		f.since = r.now
		return settle, nil
	}
	if now := stampOf(file.info); now != f.stamp {
		f.fileStat, f.since = r.newFileStat(f.rel, file.Mtime, now), r.now
	} else if f.fileError != nil && f.fileError.permanent {
		return 0, f.fileError
	}
	if !file.info.Mode().IsRegular() {
		return 0, nil
	}
	had, err := r.recordOf(f.rel)
	if err != nil {
		return 0, err
	}
	if r.appends() && isArchive(f.rel) {
		return r.readArchive(ctx, f, file, had)
	}
	if stays, err := r.staysIgnored(f, file, &had); stays || err != nil {
		return 0, err
	}
	if r.appends() {
		return r.readGrowing(ctx, f, file, had)
	}
	return r.takeWhole(f, file, had)
}

// open follows no link, which could lead out of the folder, and does not block on a pipe or on a file lease.
func (w *watch) open(rel string) (*source, error) {
	file, err := os.OpenFile(w.full(rel), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &source{file, versionOf(int(file.Fd()), "", info), info, file}, nil
}

// unreadable explains an error from opening or reading a file. It returns nil for nil.
func (r *reader) unreadable(rel string, err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, syscall.ELOOP) {
		return &fileError{alarm: unreadable, problem: fmt.Sprintf("%q is a symbolic link, which is not followed", r.full(rel))}
	}
	return &fileError{alarm: unreadable, problem: fmt.Sprintf("cannot read %q: %v", r.full(rel), cause(err))}
}

// unchangedFor reports whether a file has been unchanged for a while.
func (r *reader) unchangedFor(f *waiting, d time.Duration) bool { return r.now.Sub(f.since) >= d }
