package files

import (
	"archive/zip"
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

var decoders = map[string]func(*io.SectionReader) (io.Reader, error){
	".zip": unzip,
	".gz":  func(r *io.SectionReader) (io.Reader, error) { return gzip.NewReader(r) },
	".bz2": func(r *io.SectionReader) (io.Reader, error) { return bzip2.NewReader(r), nil },
	".xz":  func(r *io.SectionReader) (io.Reader, error) { return xz.NewReader(bufio.NewReader(r)) },
	".zst": func(r *io.SectionReader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20)) // It then needs no Close.
	},
}

// unzip returns the content of the one file in a zip archive.
func unzip(r *io.SectionReader) (io.Reader, error) {
	archive, err := zip.NewReader(r, r.Size())
	if errors.Is(err, zip.ErrFormat) {
		err = fmt.Errorf("%w: %w", err, io.ErrUnexpectedEOF) // The list of files is written last, so it may yet come.
	}
	if err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(archive.File, func(f *zip.File) bool { return f.Mode().IsDir() || strings.HasPrefix(f.Name, "__MACOSX/") })
	if len(files) != 1 {
		return nil, fmt.Errorf("it holds %d files, and a rotation has one", len(files))
	}
	return files[0].Open()
}

// isArchive reports whether a file is compressed in a way that append mode can read.
func isArchive(rel string) bool { return decoders[strings.ToLower(path.Ext(rel))] != nil }

func unpackedName(rel string) string {
	if isArchive(rel) {
		return strings.TrimSuffix(rel, path.Ext(rel))
	}
	return rel
}

// unpacker reads an archive's content without storing it. To go back, it starts again from the beginning.
type unpacker struct {
	file     *source
	watchdog *watchdog
	stream   io.Reader
	at       int64
}

// unpack returns a file's content. If the file is an archive, the size of that is not yet known.
func (r *reader) unpack(file *source) *source {
	content := *file
	if isArchive(file.Name()) {
		content.content, content.Size = &unpacker{file: file, watchdog: r.watchdog}, math.MaxInt64
	}
	return &content
}

func (u *unpacker) ReadAt(p []byte, offset int64) (n int, err error) {
	if u.stream == nil || offset < u.at {
		stream, err := decoders[strings.ToLower(path.Ext(u.file.Name()))](io.NewSectionReader(u.file, 0, u.file.Size))
		if err != nil {
			return 0, err
		}
		u.stream, u.at = stream, 0
	}
	for n < len(p) && err == nil {
		u.watchdog.arm()
		var read int64
		if u.at < offset {
			read, err = io.CopyN(io.Discard, u.stream, min(offset-u.at, readSize))
		} else {
			var more int
			more, err = u.stream.Read(p[n:])
			n, read = n+more, int64(more)
		}
		u.at += read
	}
	return n, err
}
