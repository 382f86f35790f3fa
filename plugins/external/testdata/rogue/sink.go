package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"stationgate/plugins"
)

var errRefused = fmt.Errorf("login: %w", &plugins.Refusal{Err: errors.New("wrong password"), Wait: time.Minute})

type sinkConfig struct {
	mode string

	Out      string           `toml:"out"` // a file of JSON lines
	Password string           `toml:"password"`
	Count    int              `toml:"count"`
	Pause    plugins.Duration `toml:"pause"`
}

func (c *sinkConfig) Validate() error {
	if c.Count < 0 {
		return errors.New("count: must not be negative")
	}
	return nil
}

func (c *sinkConfig) Open(_ context.Context, env plugins.Env) (plugins.Sink, error) {
	switch c.mode {
	case "blab":
		fmt.Println("printed", c.Password)
		env.Log.Warn("logged", "settings", map[string]string{"password": c.Password})
		return nil, fmt.Errorf("the password %q was refused", c.Password)
	case "tell":
		appendFile("told", fmt.Appendf(nil, "%s %v %s %d %v\n%s\n", env.Name, env.Station, c.Password, c.Count, c.Pause, strings.Join(os.Environ(), "\n")))
	case "refused":
		return nil, errRefused
	case "alarms":
		for i := range 1000 {
			env.Alarm(fmt.Sprint(i), "problem", "advice")
		}
	}
	return &sink{c, env}, nil
}

type sink struct {
	*sinkConfig
	env plugins.Env
}

func (s *sink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	// A file named "mode" changes the behaviour of a plugin that is running.
	mode := s.mode
	if text, err := os.ReadFile("mode"); err == nil {
		mode = string(text)
	}
	switch mode {
	case "crash":
		panic("out of cheese")
	case "refuse":
		return errRefused
	case "hang":
		time.Sleep(time.Hour)
	case "unstoppable":
		time.Sleep(time.Duration(len(batch)/1000) * time.Hour)
	case "overconfirm":
		answer(len(batch), nil)
	case "twice":
		answer(0, nil)
		answer(0, nil)
		<-ctx.Done()
	}
	if s.Out != "" {
		lines := []byte{'\n'} // ends a line that a kill cut short
		for i := range batch {
			lines = append(batch[i].AppendJSON(lines), '\n')
		}
		appendFile(s.Out, lines)
	}
	for i := range batch {
		answer(i, s.obey(&batch[i]))
	}
	return nil
}

// obey does what a body tells it to.
func (s *sink) obey(e *plugins.Envelope) error {
	switch string(e.Body) {
	case "later":
		return &plugins.Refusal{Err: errors.New("busy"), Wait: 3 * time.Second}
	case "never":
		return plugins.Never(errors.New("too \xff ugly"))
	case "broken":
		return errors.New("cable cut")
	case "ttl":
		return plugins.Later(errors.New(e.TTL.String()))
	case "alarm":
		s.env.Alarm("disk", "nearly full", "empty it")
		s.env.Count("retries", 2)
	case "clear":
		s.env.Clear("disk")
	case "withdrawn":
		return plugins.ErrWithdrawn
	case "fail refused":
		s.env.Fail(errRefused)
	case "fail":
		s.env.Fail(errors.New("link lost"))
	}
	return nil
}

// Receive brings the command in the file named "command", and removes the file once it is taken.
func (s *sink) Receive(ctx context.Context, take func(plugins.Command) error) error {
	if s.mode != "commands" {
		return plugins.ErrUnsupported
	}
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		body, err := os.ReadFile("command")
		if err != nil {
			continue
		}
		headers := map[string]string{"UUID": "6f1c1f0e-0000-4000-8000-000000000001", "SendTime": time.Now().UTC().Format(plugins.TimeLayout), "lifeCycle": "600"}
		if err := take(plugins.Command{Body: body, Headers: headers, Station: s.env.Station.ID, Origin: "centre"}); err != nil {
			return err
		}
		os.Remove("command")
	}
	return ctx.Err()
}

func (s *sink) Close() error {
	appendFile("closed", []byte("closed\n"))
	return nil
}
