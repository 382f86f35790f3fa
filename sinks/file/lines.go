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
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"stationgate/plugins"
	"stationgate/plugins/durable"
)

const linesSuffix = ".jsonl"

// lines appends envelopes to <name>.jsonl. It opens the file for each write, so that a file that
// was collected or deleted meanwhile is started anew rather than written to unseen.
type lines struct {
	dir, name string
	roll      int64
	line      []byte
	synced    fs.FileInfo // the file whose name is known to be on disk
}

// pieceBytes is how much of a body is encoded at a time. It is a multiple of 3, so that pieces of base64 can be joined.
const pieceBytes = 48 << 10

// encode writes an envelope's line, and returns its size. It leaves errors for out to remember.
// A large body goes in pieces, so that no sink needs memory for a copy of it.
func (l *lines) encode(out io.Writer, e *plugins.Envelope) (size int64) {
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

func (l *lines) write(batch []plugins.Envelope) error {
	for len(batch) > 0 {
		n, err := l.fill(batch)
		if err != nil {
			return err
		}
		batch = batch[n:]
	}
	return nil
}

// fill appends until the batch ends or the file is full, and says how many it took.
func (l *lines) fill(batch []plugins.Envelope) (n int, err error) {
	f, info, err := openPlain(filepath.Join(l.dir, l.name+linesSuffix), os.O_RDWR|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	// Without the lock, a line that another process is writing would look cut short, and be removed.
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return 0, fmt.Errorf("%s is locked: does another gateway write to this folder?", f.Name())
	}
	size, err := repairTail(f)
	if err != nil {
		return 0, err
	}
	fresh := size == 0 || !os.SameFile(info, l.synced)
	out := bufio.NewWriterSize(f, min(len(batch)<<11, 256<<10))
	for ; n < len(batch) && size < l.roll; n++ {
		size += l.encode(out, &batch[n])
	}
	if err := errors.Join(out.Flush(), f.Sync()); err != nil {
		return 0, err
	}
	l.synced = info
	if size >= l.roll {
		return n, l.rotate(f.Name())
	}
	if fresh {
		return n, durable.SyncDir(l.dir)
	}
	return n, nil
}

func (l *lines) rotate(path string) error {
	name := l.name + time.Now().UTC().Format("-20060102-150405.000000")
	err := renameNew(path, filepath.Join(l.dir, name+linesSuffix))
	if errors.Is(err, fs.ErrExist) { // The clock was set back.
		err = renameNew(path, filepath.Join(l.dir, name+"-"+rand.Text()+linesSuffix))
	}
	if err != nil {
		return err
	}
	return durable.SyncDir(l.dir)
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
