package bulletin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"stationgate/plugins"
)

var errEmpty = errors.New("it is empty")

// Preview implements plugins.Previewer, for any config that embeds the settings.
func (s Settings) Preview(file io.Reader, name string, changed time.Time, visit func(plugins.Bulletin, int64) error, noise func(int64, int)) error {
	return s.Read(file, Source{Name: name, Time: changed}, func(p Piece) error {
		at := p.End - int64(len(p.Raw))
		if p.Class == Frame {
			return visit(p.Bulletin, at)
		} else if p.Class != Filler {
			noise(at, len(p.Raw))
		}
		return nil
	})
}

// Read visits the pieces of a finished file, until visit fails, and holds little of it in memory. Without a format
// the file is one Frame. A file that gives no Frame at all is an error.
func (s Settings) Read(r io.Reader, src Source, visit func(Piece) error) error {
	if s.Format == "" {
		return s.readWhole(r, src, visit)
	}
	if file, ok := r.(*os.File); ok && src.Content == nil {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			src.Content = io.NewSectionReader(file, 0, info.Size())
		}
	}
	c, err := s.NewCutter(src)
	if err != nil {
		return err
	}
	var failed error
	framed := false
	emit := func(p Piece) {
		if framed = framed || p.Class == Frame; failed == nil {
			failed = visit(p)
		}
	}
	for buf := make([]byte, feedStep); err == nil && failed == nil; {
		var n int
		n, err = r.Read(buf)
		c.Feed(buf[:n], emit)
	}
	if errors.Is(err, io.EOF) {
		err = nil
		if c.Finish(emit); c.offset == 0 {
			err = errEmpty
		} else if !framed {
			err = fmt.Errorf("it holds no %s bulletin: check the format, and that the file is not UTF-16 or compressed", s.format())
		}
	}
	return errors.Join(failed, err)
}

// fork returns a second cutter, to read ahead from the start of the current piece. It takes the file to
// have been written at mtime.
func (c *Cutter) fork(mtime time.Time) *Cutter {
	ahead, _ := c.settings.NewCutter(Source{Name: c.source.Name, Time: mtime, Limit: c.source.Limit}) // These settings have made a cutter before.
	ahead.offset, ahead.saved.Header = c.offset, c.saved.Header
	return ahead
}

// readAhead visits the rest of a file until visit returns false, and reports whether it came to the end.
func (c *Cutter) readAhead(content *io.SectionReader, visit func(Piece) bool) bool {
	rest, more := io.NewSectionReader(content, c.offset, content.Size()-c.offset), true
	emit := func(p Piece) { more = more && visit(p) }
	var err error
	for buf := make([]byte, min(feedStep, max(rest.Size(), 1))); err == nil && more; {
		var n int
		n, err = rest.Read(buf)
		c.Feed(buf[:n], emit)
	}
	c.Finish(emit)
	return more && errors.Is(err, io.EOF)
}

func (s Settings) readWhole(r io.Reader, src Source, visit func(Piece) error) error {
	body, err := io.ReadAll(io.LimitReader(r, plugins.MaxBulletin+1))
	switch {
	case err != nil:
		return err
	case len(body) == 0:
		return errEmpty
	case len(body) > plugins.MaxBulletin:
		return fmt.Errorf("it is over the limit of %v for a bulletin; if it holds many, name their format", plugins.Size(plugins.MaxBulletin))
	}
	return visit(Piece{Bulletin: s.Whole(src.Name, body, src.Time), Raw: body, End: int64(len(body))})
}
