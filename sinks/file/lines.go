package file

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
)

const linesSuffix = ".jsonl"

// lines appends envelopes to <name>.jsonl. It opens the file for each write, so that a file that
// was collected or deleted meanwhile is started anew rather than written to unseen.
type lines struct {
	*folders
	encoder
	name   string
	roll   int64
	recent *recent
}

// An encoder keeps its buffer from one line to the next.
type encoder struct{ line []byte }

// pieceBytes is how much of a body is encoded at a time. It is a multiple of 3, so that pieces of base64 can be joined.
const pieceBytes = 48 << 10

// encode writes an envelope's line, and returns its size. It leaves errors for out to remember.
// A large body goes in pieces, so that no sink needs memory for a copy of it.
func (l *encoder) encode(out io.Writer, e *plugins.Envelope) (size int64) {
	emit := func(p []byte) {
		n, _ := out.Write(p)
		size += int64(n)
	}
	if len(e.Body) <= pieceBytes {
		l.line = append(e.AppendJSON(l.line[:0]), '\n')
		emit(l.line)
		return size
	}
	labels, text, member := *e, utf8.Valid(e.Body), `,"body_base64":"`
	if labels.Body = nil; text {
		member = `,"body":"`
	}
	l.line = labels.AppendJSON(l.line[:0])
	emit(append(l.line[:len(l.line)-len("}")], member...))
	for rest := e.Body; len(rest) > 0; {
		n := min(len(rest), pieceBytes)
		if text {
			for n < len(rest) && !utf8.RuneStart(rest[n]) {
				n++
			}
			quoted, _ := json.Marshal(string(rest[:n])) // A string always marshals.
			emit(quoted[1 : len(quoted)-1])
		} else {
			l.line = base64.StdEncoding.AppendEncode(l.line[:0], rest[:n])
			emit(l.line)
		}
		rest = rest[n:]
	}
	emit([]byte("\"}\n"))
	return size
}

func (l *lines) cost(e *plugins.Envelope) int64 { return l.encode(io.Discard, e) }

// An addition is lines for one file. It is saved before they are written: see recent.
type addition struct {
	Path  string `json:"path"` // from the root
	At    int64  `json:"at"`   // the file's size before
	Lines int    `json:"lines"`

	waiting []*plugins.Envelope // The first Lines of them fit in the file.
	full    bool
}

func (l *lines) write(batch []placed) error {
	var additions []*addition
	byDir := map[string]*addition{}
	for _, b := range batch {
		if l.recent.has(b.Envelope) {
			continue
		}
		if byDir[b.dir] == nil {
			path, _ := filepath.Rel(l.root, filepath.Join(b.dir, l.name)) // It lies below the root.
			byDir[b.dir] = &addition{Path: path}
			additions = append(additions, byDir[b.dir])
		}
		byDir[b.dir].waiting = append(byDir[b.dir].waiting, b.Envelope)
	}
	for len(additions) > 0 {
		if err := l.fill(additions); err != nil {
			return err
		}
		additions = slices.DeleteFunc(additions, func(a *addition) bool {
			a.waiting = a.waiting[a.Lines:]
			return len(a.waiting) == 0
		})
	}
	return l.sync()
}

// fill appends to each file until nothing waits for it or it is full, and puts those aside that are.
func (l *lines) fill(additions []*addition) error {
	for _, a := range additions {
		if err := l.measure(a); err != nil {
			return err
		}
	}
	if err := l.recent.begin(additions); err != nil {
		return err
	}
	if err := together(len(additions), func(i int) error { return l.append(additions[i]) }); err != nil {
		return err
	}
	if err := l.sync(); err != nil {
		return err
	}
	if err := l.recent.finish(additions); err != nil {
		return err
	}
	for _, a := range additions {
		if path := filepath.Join(l.root, a.Path); a.full {
			if err := rotate(path); err != nil {
				return err
			}
			l.changed(filepath.Dir(path))
		}
	}
	return nil
}

// measure finds where the addition will start, and how many of its lines fit.
func (l *lines) measure(a *addition) error {
	f, size, err := openLines(filepath.Join(l.root, a.Path))
	if err != nil {
		return err
	}
	a.At = size
	// Only near the end of a file is it worth encoding the lines twice.
	for _, cost := range []func(*plugins.Envelope) int64{mostBytes, l.cost} {
		for size, a.Lines = a.At, 0; a.Lines < len(a.waiting) && size < l.roll; a.Lines++ {
			size += cost(a.waiting[a.Lines])
		}
		if a.full = size >= l.roll; !a.full {
			break
		}
	}
	return f.Close()
}

func (l *lines) append(a *addition) error {
	f, size, err := openLines(filepath.Join(l.root, a.Path))
	if err != nil {
		return err
	}
	defer f.Close()
	if size == 0 {
		l.changed(filepath.Dir(f.Name()))
	}
	out, lines := bufio.NewWriterSize(f, min(a.Lines<<11, 256<<10)), encoder{}
	for _, e := range a.waiting[:a.Lines] {
		lines.encode(out, e)
	}
	return errors.Join(out.Flush(), f.Sync())
}

// openLines opens a file for appending, makes it end with a whole line, and returns its size.
func openLines(path string) (f *os.File, size int64, err error) {
	if f, _, err = openPlain(path, os.O_RDWR|os.O_CREATE|os.O_APPEND); err != nil {
		return nil, 0, err
	}
	// Without the lock, a line that another process is writing would look cut short, and be removed.
	if errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		err = fmt.Errorf("%s is locked: does another gateway write to this folder?", path)
	} else {
		size, err = repairTail(f)
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, size, nil
}

// rotate puts a file aside, under a name with the time in it.
func rotate(path string) error {
	stem := strings.TrimSuffix(path, linesSuffix) + time.Now().UTC().Format("-20060102-150405.000000")
	err := renameNew(path, stem+linesSuffix)
	if errors.Is(err, fs.ErrExist) { // The clock was set back.
		err = renameNew(path, stem+"-"+rand.Text()+linesSuffix)
	}
	return err
}

// repairTail makes the file end with a whole line, and returns its size. A line that a crash cut short is
// removed: it was never confirmed, and so is sent again. One that lacks only its line end is kept.
func repairTail(f *os.File) (int64, error) {
	info, err := f.Stat()
	if err != nil || info.Size() == 0 {
		return 0, err
	}
	size := info.Size()
	var tail []byte
	for reach := int64(1); ; reach *= 16 {
		tail = make([]byte, min(reach, size))
		if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
			return 0, err
		}
		if end := bytes.LastIndexByte(tail, '\n'); end >= 0 || reach >= size {
			tail = tail[end+1:]
			break
		}
	}
	switch {
	case len(tail) == 0:
		return size, nil
	case json.Valid(tail):
		_, err := f.WriteString("\n")
		return size + 1, err
	}
	size -= int64(len(tail))
	return size, f.Truncate(size)
}
