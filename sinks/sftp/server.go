package sftp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"stationgate/plugins"
	"stationgate/sinks/internal/remote"
)

const (
	// width is how many files are open at once. OpenSSH allows about a thousand.
	width = 256
	// renameType is SSH_FXP_RENAME, which is the fifth byte of such a request.
	renameType = 18
)

// server sends many requests on one connection without waiting for the answers.
type server struct {
	client   *sftp.Client
	requests *requests
	canSync  bool
}

// requests is the way to the server. It tells when a rename has left, which the library does not.
type requests struct {
	io.WriteCloser
	renameLeft chan struct{}
	left       int // bytes of the current request that are still to come
}

// Write is called by one goroutine at a time, with a request's header and then its data.
func (r *requests) Write(p []byte) (int, error) {
	if r.left == 0 && len(p) > 4 {
		r.left = 4 + (int(p[0])<<24 | int(p[1])<<16 | int(p[2])<<8 | int(p[3]))
		if p[4] == renameType {
			defer plugins.Wake(r.renameLeft)
		}
	}
	r.left -= len(p)
	return r.WriteCloser.Write(p)
}

func newServer(conn *ssh.Client) (*server, error) {
	session, err := conn.NewSession()
	if err != nil {
		return nil, err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	s := &server{requests: &requests{WriteCloser: in, renameLeft: make(chan struct{}, 1)}}
	if err = cmp.Or(inErr, outErr, session.RequestSubsystem("sftp")); err == nil {
		s.client, err = sftp.NewClientPipe(out, s.requests, sftp.UseConcurrentWrites(true))
	}
	if err != nil {
		return nil, fmt.Errorf("the server took the login, but starts no SFTP for this account: %w", err)
	}
	_, s.canSync = s.client.HasExtension("fsync@openssh.com")
	return s, nil
}

// outcome marks an error as a refusal if it is the server's answer. A denial is about the path. The protocol
// has one code for all else, a full disk included.
func outcome(action, path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist):
		return plugins.Later(fmt.Errorf("the server would not %s %s: %w", action, path, err))
	case errors.As(err, new(*sftp.StatusError)):
		return plugins.Later(fmt.Errorf("the server could not %s %s, as when its disk is full: %w", action, path, err))
	}
	return err
}

func (*server) Width(int) int { return width }

// Sizes takes a folder for absent, since MinIO shows one at every name that is free.
func (s *server) Sizes(paths []string) ([]int64, error) {
	sizes := make([]int64, len(paths))
	return sizes, remote.Each(paths, func(i int, path string) error {
		info, err := s.client.Lstat(path)
		if sizes[i] = remote.Absent; err == nil && info.Mode().IsRegular() {
			sizes[i] = info.Size()
		} else if err == nil && !info.IsDir() {
			sizes[i] = plugins.MaxBulletin + 1 // A link or a pipe has no bulletin's content, and is never opened.
		}
		return outcome("show", path, err)
	})
}

func (s *server) Read(path string, size int64) ([]byte, error) {
	f, err := s.client.Open(path)
	if err != nil {
		return nil, outcome("open", path, err)
	}
	content := make([]byte, size)
	if _, err = f.ReadAt(content, 0); errors.Is(err, io.EOF) { // It has shrunk.
		content, err = nil, nil
	}
	return content, outcome("read", path, cmp.Or(err, f.Close()))
}

func (s *server) Write(path string, body []byte, replace bool) error {
	flags := os.O_EXCL
	if replace {
		flags = os.O_TRUNC
	}
	f, err := s.client.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags)
	if err != nil {
		return outcome("create", path, err)
	}
	if len(body) > 0 {
		_, err = f.Write(body)
	}
	if err == nil && s.canSync {
		if err = f.Sync(); errors.Is(err, fs.ErrPermission) || isUnsupported(err) {
			err = nil
		}
	}
	if err = outcome("store", path, cmp.Or(err, f.Close())); plugins.AsRefusal(err) != nil {
		return remote.Busy(err)
	}
	return err
}

func isUnsupported(err error) bool {
	status, ok := errors.AsType[*sftp.StatusError](err)
	return ok && status.FxCode() == sftp.ErrSSHFxOpUnsupported
}

// Rename sends each request as soon as the one before it has left. Unlike posix-rename, this one replaces no file.
func (s *server) Rename(moves []remote.Move) []error {
	errs := make([]error, len(moves))
	var all sync.WaitGroup
	for i, move := range moves {
		ended := make(chan struct{})
		all.Go(func() {
			defer close(ended)
			errs[i] = outcome("rename a file to", move.To, s.client.Rename(move.From, move.To))
		})
		select {
		case <-s.requests.renameLeft:
		case <-ended:
			select { // An answer can be quicker than the news that its request has left.
			case <-s.requests.renameLeft:
			default:
			}
		}
	}
	all.Wait()
	return errs
}

func (s *server) Remove(paths []string) error {
	return remote.Each(paths, func(_ int, path string) error { return outcome("remove", path, s.client.Remove(path)) })
}

func (s *server) MakeDirs(dirs []string) error {
	levels := remote.Levels(dirs)
	for _, level := range levels {
		if err := remote.Each(level, func(_ int, dir string) error { return outcome("make", dir, s.client.Mkdir(dir)) }); err != nil {
			return err
		}
	}
	var parents []string
	for _, level := range levels {
		for _, dir := range level {
			parents = append(parents, path.Dir(dir))
		}
	}
	return s.SyncDirs(parents)
}

// SyncDirs opens each folder as if it were a file, which OpenSSH allows.
func (s *server) SyncDirs(dirs []string) error {
	if !s.canSync {
		return nil
	}
	return remote.Each(dirs, func(_ int, dir string) error {
		f, err := s.client.Open(dir)
		if err == nil {
			err = f.Sync()
			go f.Close() // Nothing depends on its answer, and it ends with the connection.
		}
		return outcome("sync", dir, err)
	})
}
