package file

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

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

func (l *lines) encode(e *plugins.Envelope) []byte {
	l.line = append(e.AppendJSON(l.line[:0]), '\n')
	return l.line
}

func (l *lines) cost(e *plugins.Envelope) int64 { return int64(len(l.encode(e))) }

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
		written, _ := out.Write(l.encode(&batch[n])) // Flush returns the error
		size += int64(written)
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
