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
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/google/uuid"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"stationgate/plugins"
)

const (
	// quiet is how long a file must stay unchanged if no line end shows that its command is whole.
	quiet = time.Second
	// rescan is how often the folder is listed anyway, because a network share gives no events.
	rescan = 10 * time.Second
	// longestFile is how much of a file is read. It is enough for headers and a command that is too long.
	longestFile = 16 * plugins.MaxCommand
)

// dropFolder takes each file in a folder as one command, and deletes it once it is journalled.
type dropFolder struct {
	dir string
}

// waiting remembers since when each unfinished file has looked as it does.
type waiting map[string]fileState

type fileState struct {
	info  fs.FileInfo
	since time.Time
}

// Receive passes on the files that are there, oldest first, and then those that come.
func (d dropFolder) Receive(ctx context.Context, take func(plugins.Command) error) error {
	if err := makeDir(d.dir); err != nil {
		return fmt.Errorf("command_dir: %w", err)
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch %s: %w", d.dir, err)
	}
	defer watcher.Close()
	if err := watcher.Add(d.dir); err != nil {
		return fmt.Errorf("watch %s: %w", d.dir, err)
	}
	var unfinished waiting
	for {
		if unfinished, err = d.scan(ctx, unfinished, take); err != nil {
			return err
		}
		pause := rescan
		if len(unfinished) > 0 {
			pause = quiet / 4
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-watcher.Events:
		case <-watcher.Errors: //nolint:errcheck // events were lost, which the scan makes up for
		case <-time.After(pause):
		}
	}
}

func (d dropFolder) scan(ctx context.Context, before waiting, take func(plugins.Command) error) (waiting, error) {
	var found []fs.FileInfo
	err := walk(d.dir, func(entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !isIgnored(info.Name()) {
			found = append(found, info)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("command_dir: %w", err)
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), cmp.Compare(a.Name(), b.Name()))
	})
	unfinished := waiting{}
	var errs []error // a file that cannot be read or deleted must not hold up the others
	blocked := false // by an earlier command that is not yet known to be whole
	for _, info := range found {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		seen, ok := before[info.Name()]
		if !ok || !unchanged(seen.info, info) {
			seen = fileState{info, time.Now()}
		}
		path := filepath.Join(d.dir, info.Name())
		command, ended, err := readCommand(path, info)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			errs = append(errs, err)
		case len(command.Body) == 0 && info.Size() <= longestFile: // made, but not yet typed in
		case blocked || !ended && time.Since(seen.since) < quiet || !stillThere(path, info):
			unfinished[info.Name()], blocked = seen, true
		default:
			if err := take(command); err != nil {
				return nil, err
			}
			if stillThere(path, info) {
				errs = append(errs, os.Remove(path))
			}
		}
	}
	if len(unfinished) > 0 {
		return unfinished, nil
	}
	return nil, errors.Join(errs...)
}

func unchanged(a, b fs.FileInfo) bool { return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) }

func stillThere(path string, info fs.FileInfo) bool {
	now, err := os.Lstat(path)
	return err == nil && unchanged(info, now)
}

// isIgnored reports whether a file is a scratch file, or an editor's backup copy of a command, which
// would run the command twice. An input does read such names, because loggers rotate files to them.
func isIgnored(name string) bool {
	ending := strings.ToLower(filepath.Ext(name))
	return plugins.IsScratch(name) || name[0] == '#' || ending == ".bak" || ending == ".save"
}

// readCommand reads a command file, and fills in missing headers. The UUID is derived from the file, so it is
// the same if the file is read again after a crash. SendTime is when the file was saved.
func readCommand(path string, info fs.FileInfo) (c plugins.Command, ended bool, err error) {
	f, _, err := openPlain(path, os.O_RDONLY)
	if err != nil {
		return c, false, err
	}
	defer f.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, longestFile), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return c, false, err
	}
	c, ended = parseCommand(string(text))
	if info.Size() > longestFile { // what was not read could change its meaning, so it must be refused
		c.Body = text
	}
	c.Origin = "file " + info.Name()
	id, sent := plugins.UUID.String(), plugins.SendTime.String()
	if c.Headers[id] == "" {
		identity := fmt.Appendf(nil, "%s\x00%d\x00%s", info.Name(), info.ModTime().UnixNano(), text)
		c.Headers[id] = uuid.NewSHA1(uuid.NameSpaceURL, identity).String()
	}
	if c.Headers[sent] == "" {
		c.Headers[sent] = info.ModTime().UTC().Format(plugins.TimeLayout + ".000")
	}
	return c, ended, nil
}

// parseCommand reads "Header: value" lines and then the command, skipping blank lines and comments.
// Further lines stay in the body, for the gateway to refuse. It also says whether a line end
// followed the last of the body.
func parseCommand(text string) (c plugins.Command, ended bool) {
	c.Headers = map[string]string{}
	var body []string
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}
		name, value, hasColon := strings.Cut(trimmed, ":")
		if header := headerNamed(strings.TrimSpace(name)); hasColon && header != "" && body == nil {
			c.Headers[header] = strings.TrimSpace(value)
			continue
		}
		body, ended = append(body, trimmed), strings.HasSuffix(line, "\n")
	}
	c.Body = []byte(strings.Join(body, "\n"))
	return c, ended
}

func headerNamed(name string) string {
	for f := range plugins.Field(plugins.Fields) {
		if strings.EqualFold(f.String(), name) {
			return f.String()
		}
	}
	return ""
}
