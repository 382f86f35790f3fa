// Package serial is the input for a serial line, local or behind a serial device server.
//
// Up to three goroutines share an open line. The reader cuts bytes into bulletins. The queue hands them
// to the spool, so that a slow disk does not stop the reader. With a dialect or requests there is also the
// driver, which writes polls, commands and requests for history in turn. Otherwise nothing is ever written.
//
// Of this module it imports only the contract, and the packages bulletin and line.
package serial

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/line"
)

// Config is the settings of a serial input.
type Config struct {
	line.Options
	bulletin.Settings
	MaxFrame plugins.Size `toml:"max_frame"`

	Dialect        string           `toml:"dialect"`  // empty, with no Requests, only listens
	Requests       []string         `toml:"requests"` // the site's own polls, for a device that has no dialect
	LineEnd        string           `toml:"line_end"` // follows all that is written
	Devices        []string         `toml:"devices"`  // whom to poll: addresses, or a terminal's command words
	Poll           plugins.Duration `toml:"poll"`     // 0 is for devices that push
	PollDelay      plugins.Duration `toml:"poll_delay"`
	Hourly         bool             `toml:"hourly"`
	ReplyTimeout   plugins.Duration `toml:"reply_timeout"`
	HistoryRequest string           `toml:"history_request"` // replaces the dialect's

	MaxDrift plugins.Duration `toml:"max_drift"` // 0 turns the alarm off
}

// NewConfig returns the defaults.
func NewConfig() *Config {
	return &Config{
		Options: line.Defaults(), Settings: bulletin.Settings{Format: "cma"}, MaxFrame: 64 << 10,
		LineEnd: "\r\n", Poll: plugins.Duration(time.Minute), PollDelay: plugins.Duration(time.Second), Hourly: true,
		ReplyTimeout: plugins.Duration(2 * time.Second), MaxDrift: plugins.Duration(2 * time.Minute),
	}
}

// InputTraits says that the line cannot be shared, and which commands its dialect has.
func (c *Config) InputTraits() plugins.InputTraits {
	traits := c.Settings.InputTraits()
	switch traits.Exclusive = true; {
	case c.Dialect != "":
		traits.Commands = bulletin.CMACommands(strings.EqualFold(c.Dialect, "addressed"))
	case len(c.Requests) > 0:
		traits.Commands = c.requestRules()
	default:
		traits.NoCommands = "a serial input does once it has a dialect or requests"
	}
	return traits
}

// Validate reports every setting that cannot work.
func (c *Config) Validate() error {
	errs := []error{c.Options.Validate(), c.Settings.Validate(), c.validateDialect(), c.validateRequests()}
	if c.Format == "" {
		errs = append(errs, line.OneOf("format", c.Format, bulletin.Formats()))
	}
	if c.writes() && c.Poll > 0 && c.Poll.Std() < 10*time.Millisecond {
		errs = append(errs, fmt.Errorf(`poll: %v is too short; the usual is "1m"`, c.Poll))
	}
	if c.writes() && c.ReplyTimeout <= 0 {
		errs = append(errs, errors.New(`reply_timeout: must be above 0, such as "2s"`))
	}
	if c.MaxFrame < 64 || c.MaxFrame > plugins.MaxBulletin {
		errs = append(errs, fmt.Errorf("max_frame: %v is not between 64 B and %v", c.MaxFrame, plugins.Size(plugins.MaxBulletin)))
	}
	return errors.Join(errs...)
}

func (c *Config) validateDialect() error {
	if c.Dialect == "" {
		if len(c.Devices) > 0 {
			return errors.New(`devices: nothing is polled without a dialect; add dialect = "addressed"`)
		}
		return nil
	}
	if err := line.OneOf("dialect", strings.ToLower(c.Dialect), []string{"plain", "addressed", "terminal"}); err != nil {
		return err
	}
	d := c.dialect()
	var errs []error
	for _, device := range d.devices {
		if !d.device.MatchString(device) {
			errs = append(errs, fmt.Errorf("devices: %q does not suit the %s dialect; %s", device, c.Dialect, d.deviceAdvice))
		}
	}
	if len(d.devices) == 0 {
		errs = append(errs, fmt.Errorf("devices: required; %s", d.deviceAdvice))
	}
	if c.Poll > 0 && !strings.EqualFold(c.Format, "cma") {
		errs = append(errs, fmt.Errorf(`dialect: its polls are answered in the cma format, not %q; poll such a device with requests instead`, c.Format))
	}
	if text := d.historyRequest("", time.Minute, time.Time{}, time.Time{}); !isOneLine(text) || strings.ContainsAny(text, "{}") {
		errs = append(errs, errors.New("history_request: must be one line, whose placeholders are among "+
			"{device} {from_date} {from_time} {from_minute} {to_date} {to_time} {to_minute} {count} {,frame}"))
	}
	return errors.Join(errs...)
}

// Open opens the line, and writes nothing to it.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Input, error) {
	port, err := c.OpenPort(ctx, env)
	if err != nil {
		return nil, err
	}
	return c.attach(port, env)
}

func (c *Config) attach(port line.Port, env plugins.Env) (plugins.Input, error) {
	cutter, err := c.newCutter()
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	f := &framer{config: c, format: strings.ToLower(c.Format), cutter: cutter}
	l := &listener{config: c, env: env, port: port, framer: f, queue: newQueue(env), watch: newWatch(c, env), opened: time.Now()}
	if !c.writes() {
		return l, nil
	}
	return newDriver(l), nil
}
