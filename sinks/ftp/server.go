package ftp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jlaffaye/ftp"

	"stationgate/plugins"
	"stationgate/sinks/internal/remote"
)

const (
	// commandsAtOnce is few enough that they and their replies fit in the sockets' buffers.
	commandsAtOnce = 128
	// backlogRounds is for how many rounds in a row files must have waited before more sessions are opened.
	backlogRounds = 3
	// spareTime is how long the further sessions are kept after a backlog, and how long one may take to log in.
	spareTime = 30 * time.Second
)

// server has one session, and more while there is a backlog, since a session carries one file at a time.
type server struct {
	ctx    context.Context
	login  func(context.Context) (*session, error)
	atOnce int           // how many commands are sent together
	free   chan *session // those that are not in use

	mu       sync.Mutex
	sessions int // that are logged in
	tried    int // those, and all that are logging in or have been turned away
	behind   int // for how many rounds there have been more files than sessions
	shrink   *time.Timer
}

func (c *Config) dial(ctx context.Context, at remote.URL, monitor plugins.Monitor) (remote.Server, error) {
	s := &server{ctx: ctx, atOnce: commandsAtOnce, free: make(chan *session, c.Connections), sessions: 1, tried: 1}
	s.login = func(ctx context.Context) (*session, error) { return c.login(ctx, at, monitor) }
	if c.Connections == 1 {
		s.atOnce = 1
	}
	first, err := s.login(ctx)
	if err != nil {
		return nil, err
	}
	if s.free <- first; !c.Rename {
		err = s.needSizes()
	}
	return s, err
}

// needSizes fails if the server refuses SIZE as a command. Every name would then seem free, and STOR would replace
// other content. With rename, the size of each temporary file shows that the command works.
func (s *server) needSizes() error {
	replies, err := s.run("SIZE ", []string{"stationgate.txt"})
	if err != nil {
		return err
	}
	refusal, ok := errors.AsType[*textproto.Error](replies[0].err)
	// The words are vsftpd's. Its code for a forbidden command is that for a missing file.
	if ok && (refusal.Code == ftp.StatusBadCommand || refusal.Code == ftp.StatusNotImplemented || refusal.Msg == "Permission denied.") {
		return plugins.Later(fmt.Errorf("the server refuses SIZE, so a file could replace another of its name: ask its keeper to allow that command (%w)", refusal))
	}
	return nil
}

// literal keeps a server from taking a path's leading ~ for a home folder, or from dropping a leading space.
func literal(path string) string {
	if strings.HasPrefix(path, "~") || strings.HasPrefix(path, " ") {
		return "./" + path
	}
	return path
}

// Width gives each session two files, and opens more sessions when they fall behind.
func (s *server) Width(waiting int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.behind++; waiting <= s.sessions {
		s.behind = 0
	}
	if s.behind >= backlogRounds {
		for ; s.tried < cap(s.free); s.tried++ {
			go s.addSession()
		}
		if s.shrink == nil {
			s.shrink = time.AfterFunc(spareTime, s.dropSpares)
		}
	}
	if s.shrink != nil && (s.behind >= backlogRounds || waiting > 2 && s.sessions > 1) {
		s.shrink.Reset(spareTime)
	}
	return 2 * s.sessions
}

// addSession logs in once more. A server that limits the logins from one address just gets fewer.
func (s *server) addSession() {
	ctx, cancel := context.WithCancel(s.ctx)
	slow := time.AfterFunc(spareTime, cancel)
	added, err := s.login(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slow.Stop() || err != nil || s.sessions == cap(s.free) {
		cancel()
		return
	}
	added.close = cancel
	s.sessions++
	s.free <- added
}

// dropSpares closes all sessions but one, and comes back for those that are in use.
func (s *server) dropSpares() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.sessions > 1; s.sessions-- {
		select {
		case spare := <-s.free:
			spare.close()
		default:
			s.shrink.Reset(spareTime)
			return
		}
	}
	s.tried = 1
}

// run sends a command for each argument. It returns the replies, and an error if the connection is broken.
func (s *server) run(verb string, arguments []string) ([]reply, error) {
	commands := make([]string, len(arguments))
	for i, argument := range arguments {
		commands[i] = verb + literal(argument)
	}
	session := <-s.free
	defer func() { s.free <- session }()
	replies := session.run(commands, s.atOnce)
	for _, r := range replies {
		if err := remote.Broken(outcome("", "", r.err)); err != nil {
			return replies, err
		}
	}
	return replies, nil
}

func (s *server) Sizes(paths []string) ([]int64, error) {
	replies, err := s.run("SIZE ", paths)
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(paths))
	for i, r := range replies {
		// A passing failure must not pass for a free name, since an FTP server replaces files without asking.
		if refusal, ok := errors.AsType[*textproto.Error](r.err); ok && refusal.Code >= 500 {
			sizes[i] = remote.Absent
		} else if sizes[i], err = strconv.ParseInt(strings.TrimSpace(r.text), 10, 64); err != nil || sizes[i] < 0 {
			return nil, fmt.Errorf("the server gave no size for %s: %.200q", paths[i], r.text)
		}
	}
	return sizes, nil
}

func (s *server) Read(path string, size int64) ([]byte, error) {
	session := <-s.free
	defer func() { s.free <- session }()
	response, err := session.library.Retr(literal(path))
	if err != nil {
		return nil, outcome("give", path, err)
	}
	content, err := io.ReadAll(io.LimitReader(response, size+1))
	if int64(len(content)) != size { // It has changed.
		content = nil
	}
	return content, outcome("give", path, cmp.Or(response.Close(), err))
}

func (s *server) Write(path string, body []byte, _ bool) error {
	session := <-s.free
	defer func() { s.free <- session }()
	data := &watchedReader{Reader: bytes.NewReader(body)}
	err := outcome("store", path, session.library.Stor(literal(path), data))
	reply, _ := errors.AsType[*textproto.Error](err)
	if plugins.AsRefusal(err) != nil && (data.begun || reply.Code < 500 || reply.Code == ftp.StatusExceededStorage) {
		return remote.Busy(err)
	}
	return err
}

// watchedReader tells whether the server had agreed to take the file.
type watchedReader struct {
	io.Reader
	begun bool
}

func (w *watchedReader) Read(p []byte) (int, error) {
	w.begun = true
	return w.Reader.Read(p)
}

func (s *server) Rename(moves []remote.Move) []error {
	var commands []string
	for _, move := range moves {
		commands = append(commands, "RNFR "+literal(move.From), "RNTO "+literal(move.To))
	}
	replies, _ := s.run("", commands) // Each reply has its own error.
	errs := make([]error, len(moves))
	for i, move := range moves {
		errs[i] = outcome("rename a file to", move.To, cmp.Or(replies[2*i].err, replies[2*i+1].err))
	}
	return errs
}

func (s *server) Remove(paths []string) error {
	_, err := s.run("DELE ", paths)
	return err
}

func (s *server) MakeDirs(dirs []string) error {
	_, err := s.run("MKD ", slices.Concat(remote.Levels(dirs)...))
	return err
}

// SyncDirs does nothing, since FTP has no way to ask for a sync.
func (*server) SyncDirs([]string) error { return nil }
