package simulator

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"stationgate/plugins"
)

// File returns the name and content of the file of a kind for a time.
func (s Station) File(kind string, at time.Time) (name string, body []byte) {
	k := products()[kind]
	stamp := at.UTC().Format(stampForm)
	name = "Z_" + k.class + "_I_" + s.ID + "_" + stamp + "_" + k.suffix
	head, tail := s.ID+" "+stamp+"\r\n", "=\r\nNNNN\r\n"
	if kind == plugins.Status {
		head = `<?xml version="1.0" encoding="UTF-8"?>` + "\r\n" +
			`<Status station="` + s.ID + `" time="` + at.In(Beijing).Format(stampForm) + "\">\r\n"
		tail = "</Status>\r\n"
	}
	return name, append(k.file.fill([]byte(head), s.weather(at)), tail...)
}

// WriteFiles writes the files of the given kinds that are due in a minute, in a subfolder for the month.
func (s Station) WriteFiles(dir string, kinds []string, at time.Time) error {
	dir = filepath.Join(dir, at.UTC().Format("200601"))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return fmt.Errorf("make the folder: %w", err)
	}
	for _, kind := range kinds {
		if !s.Due(kind, at) {
			continue
		}
		name, body := s.File(kind, at)
		if err := os.WriteFile(filepath.Join(dir, name), body, 0o644); err != nil {
			return fmt.Errorf("write a bulletin: %w", err)
		}
	}
	return nil
}

// ServeFolder writes the files of the current minute, and of each later one, until ctx ends.
func (s Station) ServeFolder(ctx context.Context, dir string, kinds []string, clock *Clock) error {
	minutes := minutes{clock: clock}
	minutes.restart(0)
	at := minutes.last
	for {
		if err := s.WriteFiles(dir, kinds, at); err != nil {
			return err
		}
		for due := false; !due; at, due = minutes.next(0) {
			timer, moved := minutes.wakeups()
			select {
			case <-ctx.Done():
				return nil
			case <-timer:
			case <-moved:
			}
		}
	}
}
