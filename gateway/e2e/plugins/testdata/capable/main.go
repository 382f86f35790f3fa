// Command capable is a plugin that uses what a built-in one can. Its argument is "sink" or "input".
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/external"
)

func main() {
	if os.Args[1] == "input" {
		external.ServeInput(&input{})
	}
	external.ServeSink(&sink{})
}

// sink queues envelopes, and stores them as lines of JSON from another goroutine.
type sink struct {
	Out    string `toml:"out"`
	Refuse string `toml:"refuse"` // a body to refuse once, when the next envelope is in the queue

	queue chan queued
}

type queued struct {
	plugins.Envelope
	answer func(error)
}

func (*sink) Validate() error        { return nil }
func (*sink) Close() error           { return nil }
func (*sink) Traits() plugins.Traits { return plugins.Traits{Encoding: true} }

func (s *sink) Open(context.Context, plugins.Env) (plugins.Sink, error) {
	file, err := os.OpenFile(s.Out, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	s.queue = make(chan queued, 1000)
	go func() {
		for q := range s.queue {
			q.answer(s.store(file, q.Envelope))
		}
	}()
	return s, err
}

func (s *sink) Send(_ context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	for i, e := range batch {
		s.queue <- queued{e, func(err error) { answer(i, err) }}
	}
	return nil
}

func (s *sink) store(file *os.File, e plugins.Envelope) error {
	if e.Withdrawn() {
		return plugins.ErrWithdrawn
	}
	if string(e.Body) == s.Refuse {
		for s.Refuse = ""; len(s.queue) == 0; {
			time.Sleep(time.Millisecond)
		}
		return plugins.Later(errors.New("busy"))
	}
	if e.Encoding == "gzip" {
		body, err := gzip.NewReader(bytes.NewReader(e.Body))
		if err != nil {
			return err
		}
		if e.Body, err = io.ReadAll(body); err != nil {
			return err
		}
		e.Input = "unpacked"
	}
	_, err := file.Write(append(e.AppendJSON(nil), '\n'))
	return err
}

// input has commands of its own, two of which raise alarms.
type input struct{ env plugins.Env }

func (*input) Validate() error { return nil }
func (*input) Close() error    { return nil }

func (*input) InputTraits() plugins.InputTraits {
	return plugins.InputTraits{Commands: &plugins.CommandRules{Reads: []string{`get \w+`, "warn|stall"}, SetsClock: "clock"}}
}

func (in *input) Open(_ context.Context, env plugins.Env) (plugins.Input, error) {
	in.env = env
	return in, nil
}

func (*input) Run(ctx context.Context, _ plugins.Intake) error {
	<-ctx.Done()
	return nil
}

func (in *input) Command(_ context.Context, line string) ([]byte, error) {
	switch line {
	case "warn":
		in.env.Alarm("sensor", "it is dirty", "clean it")
	case "stall":
		in.env.Critical("sensor", "it is dead", "replace it")
	}
	return []byte("did " + line), nil
}
