// Package remote delivers bulletins as files on a server. It is all that the FTP and SFTP sinks share, and
// they give it a [Server].
//
// Bulletins go in rounds. Each step of a round is done for all of its files at once, so that a round takes
// as many round trips as one file would:
//
//	names.go  find each file a name that no other content has
//	round.go  write them under temporary names, check their sizes, and rename them in order
//	sink.go   gather what waits into rounds, and connect again after the server has hung up
package remote

import (
	"context"
	"net"
	"path"
	"strings"
	"sync"

	"stationgate/plugins"
	"stationgate/plugins/meter"
)

// Absent is the size of a file that does not exist.
const Absent = -1

// A Server is a login at a file server. Read and Write are called side by side, and the rest one at a time.
// An error is a plugins.Refusal if the server said no. Any other means that the connection is broken.
type Server interface {
	// Width returns how many files the next round may have, given how many are waiting.
	Width(waiting int) int
	// Sizes returns each file's size, or Absent if the server shows no such file.
	Sizes(paths []string) ([]int64, error)
	// Read returns the first size bytes of a file.
	Read(path string, size int64) ([]byte, error)
	// Write stores a file, and syncs it if the server can. It need not replace one unless that is asked for.
	// A refusal without a Wait is about the file's name or folder.
	Write(path string, body []byte, replace bool) error
	// Rename has the server make these moves in order, and returns the outcome of each.
	Rename(moves []Move) []error
	// Remove, MakeDirs and SyncDirs pass over what the server refuses.
	Remove(paths []string) error
	MakeDirs(dirs []string) error
	SyncDirs(dirs []string) error
}

// Move is one renaming.
type Move struct{ From, To string }

// A Dialer logs in at a server. All of its connections end when ctx does.
type Dialer func(ctx context.Context, at URL, monitor plugins.Monitor) (Server, error)

// Connect opens a TCP connection that is dropped when ctx ends. That is what frees a call that waits for the server.
func Connect(ctx context.Context, address string, monitor plugins.Monitor) (*Conn, error) {
	conn, err := meter.Dial(ctx, &net.Dialer{KeepAlive: meter.KeepAlive}, address, monitor)
	if err != nil {
		return nil, err
	}
	return &Conn{conn, context.AfterFunc(ctx, func() {
		_ = conn.TCP.SetLinger(0) // What is unsent must not reach the server after the next connection's work.
		conn.Close()
	})}, nil
}

// Conn is a connection that Connect has opened.
type Conn struct {
	*meter.Conn
	forget func() bool
}

// Close closes the connection, and frees what watched its context.
func (c *Conn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// Each calls do for every item at once, and returns the first error that is not a refusal.
func Each[T any](items []T, do func(i int, item T) error) error {
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() { errs[i] = do(i, item) })
	}
	all.Wait()
	return Broken(errs...)
}

// Broken returns the first error that is not a refusal.
func Broken(errs ...error) error {
	for _, err := range errs {
		if err != nil && plugins.AsRefusal(err) == nil {
			return err
		}
	}
	return nil
}

// Levels returns the folders and all those above them, each once, grouped by depth from the top down.
func Levels(dirs []string) (levels [][]string) {
	seen := map[string]bool{".": true, "/": true}
	for _, dir := range dirs {
		for ; !seen[dir]; dir = path.Dir(dir) {
			depth := strings.Count(strings.TrimPrefix(dir, "/"), "/")
			for len(levels) <= depth {
				levels = append(levels, nil)
			}
			levels[depth], seen[dir] = append(levels[depth], dir), true
		}
	}
	return levels
}
