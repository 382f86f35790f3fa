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
	progress bool      // some file of this backlog has been dealt with
	now      time.Time // the start of this turn, by which all of its files are judged alike
	looked   time.Time // when the links were last followed
	buf      []byte
	held     map[heldFrame]struct{}
	copies   map[string]string // for a file, the copy of it that the present backlog has found

	batch, spare batch
	accepting    chan error          // not nil while the spare batch is in the intake
	sent         map[string]*waiting // to be moved or deleted once they are accepted, and due
}

// waiting is a file that is not yet dealt with.
type waiting struct {
	sighting
	noticed time.Time
	since   time.Time // it has had its stamp since then
	due     time.Time
	trouble *trouble
	events  event // since its record was last brought up to date

	// Only in append mode:
	unverified time.Time         // since when only the ends of what was sent have been checked
	unsent     *plugins.Bulletin // a last row that waits for its end
	unsentAt   time.Time
}

const (
	settle       = 200 * time.Millisecond // lets a writer add the line end after an end marker
	retryTrouble = 5 * time.Second
	lookEvery    = 10 * time.Millisecond // within a turn; a look for each file would slow a backlog
	mostTroubles = 1000
	turnFiles    = 1000 // of the backlog, before new files get their turn
)

func newReader(w *watch) *reader {
	return &reader{watch: w, waiting: map[string]*waiting{}, sent: map[string]*waiting{}, held: map[heldFrame]struct{}{}, copies: map[string]string{}}
}

func (r *reader) run(ctx context.Context) error {
	r.watchdog = newWatchdog(ctx, r.watch, "file-hung")
	defer r.watchdog.rest()
	for {
		if err := r.turn(ctx); err != nil {
			return err
		}
		r.watchdog.rest()
		var due <-chan time.Time
		if next, found := r.nextDue(); found {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-r.news.forReader:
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

func (r *reader) turn(ctx context.Context) error {
	hints, found := r.news.takeForReader()
	for rel, e := range hints {
		r.notice(rel, e)
	}
	if r.now = time.Now(); found != nil {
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
	slices.SortFunc(due, func(a, b *waiting) int { return oldestFirst(a.sighting, b.sighting) })
	for _, f := range due {
		if err := r.attend(ctx, f); err != nil {
			return err
		}
	}
	if r.backlog != nil { // it may name one of those files, whose record must be stored by then
		if err := r.flush(ctx); err != nil {
			return err
		}
	}
	if err := r.workOff(ctx); err != nil {
		return err
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	r.showTroubles()
	return r.closeBacklog(ctx)
}

// notice puts a hinted path on the waiting list.
func (r *reader) notice(rel string, e event) {
	r.watchdog.work()
	info, err := os.Lstat(r.full(rel))
	f := r.waiting[rel]
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err == nil && info.IsDir():
		if e != touched && r.filter.folder(rel) {
			r.news.askFolder(rel)
		}
	case !r.filter.file(rel), f != nil && f.trouble != nil:
	case f == nil && len(r.waiting) >= mostWaiting:
		r.news.askSweep()
	default:
		if f == nil {
			f = &waiting{sighting: sighting{rel: rel}, noticed: time.Now()}
			r.waiting[rel] = f
		}
		f.events |= e
		if f.since = (time.Time{}); err == nil {
			f.sighting = r.sight(rel, info.ModTime().UnixNano(), stampOf(info))
		}
	}
}

// workOff takes in the next part of the backlog, strictly in order.
func (r *reader) workOff(ctx context.Context) error {
	b := r.backlog
	for n := 0; b != nil && len(b.files) > 0 && n < turnFiles && !r.resumeAt.After(r.now); n++ {
		f := &waiting{sighting: b.files[0], noticed: b.at, since: b.at}
		if had, _ := r.index.see(f.rel); r.waiting[f.rel] == nil && had != f.stamp {
			if err := r.attend(ctx, f); err != nil {
				return err
			}
			// A file that only needs to stay as it is for a moment keeps its place. One that is being written steps aside.
			if r.waiting[f.rel] != nil && f.trouble == nil && f.since.Equal(b.at) && f.due.Sub(b.at) <= max(r.Quiet.Std(), settle) {
				delete(r.waiting, f.rel)
				r.resumeAt = f.due
				return nil
			}
			r.progress = r.progress || f.trouble == nil
		}
		b.files[0], b.files = sighting{}, b.files[1:]
	}
	return nil
}

func (r *reader) closeBacklog(ctx context.Context) error {
	b := r.backlog
	if b == nil || len(b.files) > 0 {
		return nil
	}
	r.backlog = nil
	defer r.news.backlogDone(b.more && r.progress)
	if b.anyGone && !b.more {
		return r.forget(ctx)
	}
	return nil
}

// attend looks at one file, and leaves it on the waiting list if it needs another look.
// Its errors are the intake's.
func (r *reader) attend(ctx context.Context, f *waiting) error {
	wait, err := r.take(ctx, f)
	delete(r.waiting, f.rel)
	if t, ok := errors.AsType[*trouble](err); ok {
		f.noticed = r.now // the time that it is in trouble is no time of waiting for rest
		r.postpone(f, t)
		return nil
	}
	if f.trouble = nil; wait > 0 {
		f.due, r.waiting[f.rel] = f.since.Add(wait), f
	}
	if err != nil {
		return err
	}
	return r.handOverIfFull(ctx)
}

func (r *reader) postpone(f *waiting, t *trouble) {
	// One that finds no room is not in the index as read, so a sweep brings it back.
	if f.trouble, f.due = t, r.now.Add(retryTrouble); len(r.waiting) < mostTroubles {
		r.waiting[f.rel] = f
	}
}

// take reads what is ready of a file. A wait says for how long it must have been unchanged before the rest is.
func (r *reader) take(ctx context.Context, f *waiting) (wait time.Duration, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	r.watchdog.work()
	file, err := r.open(f.rel)
	if err == nil {
		defer file.Close()
	}
	if errors.Is(err, fs.ErrNotExist) || r.isOwn(f.rel) {
		r.holdUnsent(f)
		return 0, nil
	} else if err != nil {
		return 0, r.unreadable(f.rel, err)
	}
	if now := stampOf(file.info); now != f.stamp {
		f.sighting, f.since = r.sight(f.rel, file.Mtime, now), r.now
	} else if f.trouble != nil && f.trouble.lasting {
		return 0, f.trouble
	}
	if !file.info.Mode().IsRegular() {
		return 0, nil
	}
	had, err := r.recordOf(f.rel)
	if err != nil {
		return 0, err
	}
	if stays, err := r.staysIgnored(f, file, &had); stays || err != nil {
		return 0, err
	}
	if r.appends() {
		return r.follow(ctx, f, file, had)
	}
	return r.takeWhole(f, file, had)
}

// isOwn is asked once a file is open, since a link may have been pointed elsewhere after the file was found.
func (r *reader) isOwn(rel string) bool {
	if r.looked.Before(r.now) || time.Since(r.looked) > lookEvery {
		r.guard.look(r.Config)
		r.looked = time.Now()
	}
	return r.guard.isOwn(rel)
}

// open follows no link, which could lead out of the folder, and does not wait on a pipe or on another's lease.
func (w *watch) open(rel string) (*source, error) {
	file, err := os.OpenFile(w.full(rel), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &source{file, versionOf(int(file.Fd()), "", info), info}, nil
}

func (r *reader) unreadable(rel string, err error) error {
	if errors.Is(err, syscall.ELOOP) {
		return &trouble{alarm: unreadable, problem: fmt.Sprintf("%q is a symbolic link, which is not followed", r.full(rel))}
	}
	return &trouble{alarm: unreadable, problem: fmt.Sprintf("cannot read %q: %v", r.full(rel), cause(err))}
}

// still reports whether a file has been unchanged for a while.
func (r *reader) still(f *waiting, d time.Duration) bool { return r.now.Sub(f.since) >= d }
