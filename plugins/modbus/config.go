// Package modbus is the input that polls Modbus units, over RTU or TCP. It only reads.
//
// One goroutine does everything. On the clock it reads each unit's registers, and makes one bulletin of
// each unit's values. A library encodes and checks the frames. They travel on a port of package line,
// rather than on one that the library opens, so that it is locked and its errors are explained as for any other input.
//
// Of this module it imports only the contract and package line.
package modbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

// timeoutsPerPoll is how many reply timeouts must fit in a poll. That leaves time to ask again, and to wait out a late answer.
const timeoutsPerPoll = 6

// Config is the settings of a Modbus input.
type Config struct {
	line.Options
	Protocol     string           `toml:"protocol"` // "rtu" or "tcp"; empty goes by the device
	Poll         plugins.Duration `toml:"poll"`
	ReplyTimeout plugins.Duration `toml:"reply_timeout"` // 0 goes by Poll
	Kind         string           `toml:"kind"`
	Station      string           `toml:"station"`
	Units        []Unit           `toml:"units"`
}

// Unit is one device on the line. Its Layout holds for each value that does not give its own.
type Unit struct {
	ID            *int   `toml:"id"`
	Name          string `toml:"name"`           // stands for the id as the device of its bulletins
	FirstRegister int    `toml:"first_register"` // the number that the manual gives to address 0
	Layout
	Values []Value `toml:"values"`
}

// Value is one quantity that a unit measures.
type Value struct {
	Name     string `toml:"name"`
	Register *int   `toml:"register"`
	Unit     string `toml:"unit"` // of measure
	Layout
}

// Layout says where a number is kept, and how.
type Layout struct {
	Table     string   `toml:"table"`
	Type      string   `toml:"type"`
	WordOrder string   `toml:"word_order"`
	Scale     *float64 `toml:"scale"`
	Offset    *float64 `toml:"offset"`
	Missing   []string `toml:"missing"` // numbers as they were written, since hex stands for a bit pattern
}

// NewConfig returns the defaults.
func NewConfig() *Config {
	return &Config{Options: line.Defaults(), Poll: plugins.Duration(time.Minute)}
}

// InputTraits says that the line cannot be shared, and takes no commands.
func (c *Config) InputTraits() plugins.InputTraits {
	return plugins.InputTraits{Exclusive: true, Kinds: map[string]string{"kind": c.Kind}, NoCommands: "a modbus input only reads"}
}

func (c *Config) isRemote() bool {
	_, remote := c.Server()
	return remote
}

func (c *Config) isRTU() bool { return !c.isRemote() || strings.EqualFold(c.Protocol, "rtu") }

func (c *Config) replyTimeout() time.Duration {
	return cmp.Or(c.ReplyTimeout.Std(), min(time.Second, (c.Poll.Std()/timeoutsPerPoll).Truncate(time.Millisecond)))
}

// Validate reports every setting that cannot work.
func (c *Config) Validate() error {
	errs := []error{c.Options.Validate()}
	problem := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if c.Protocol != "" {
		errs = append(errs, line.OneOf("protocol", strings.ToLower(c.Protocol), []string{"rtu", "tcp"}))
	}
	if strings.EqualFold(c.Protocol, "tcp") && !c.isRemote() {
		problem(`protocol: "tcp" needs a device such as "tcp://192.168.1.20:502"`)
	}
	if c.DataBits != 8 {
		problem("data_bits: Modbus RTU has 8; Modbus ASCII is not supported")
	}
	if strings.EqualFold(c.FlowControl, "xonxoff") {
		problem(`flow_control: "xonxoff" would swallow bytes of the answers`)
	}
	if poll := c.Poll.Std(); poll < time.Second || poll%time.Second != 0 || 24*time.Hour%poll != 0 {
		problem(`poll: %v is not whole seconds that divide a day, such as "10s" or "1m"`, c.Poll)
	} else if c.ReplyTimeout < 0 || c.ReplyTimeout > c.Poll/timeoutsPerPoll {
		problem("reply_timeout: %v is more than a sixth of poll, so a late answer could pass for the next; shorten it, or poll less often", c.ReplyTimeout)
	}
	if c.Station != "" && !isName(c.Station) {
		problem("station: %q is not a station id, which has up to 32 letters, digits, - and _", c.Station)
	}
	_, err := c.parseUnits()
	return errors.Join(append(errs, err)...)
}

func isName(s string) bool { return regexp.MustCompile(`^[\w-]{1,32}$`).MatchString(s) }

// parseUnits checks the units' settings, and works out the requests that read them.
func (c *Config) parseUnits() (units []*unit, err error) {
	if len(c.Units) == 0 {
		return nil, errors.New("units: required; add a section [[input.NAME.units]] for each device, with its id and values")
	}
	lowest, highest := 0, 255
	if c.isRTU() {
		lowest, highest = 1, 247
	}
	var errs []error
	ids, devices := map[int]bool{}, map[string]bool{}
	for i, settings := range c.Units {
		problem := func(format string, args ...any) {
			errs = append(errs, fmt.Errorf("units.%d.%s", i, fmt.Sprintf(format, args...)))
		}
		id := *cmp.Or(settings.ID, new(-1))
		device := cmp.Or(settings.Name, fmt.Sprint(id))
		switch {
		case id < lowest || id > highest:
			problem("id: give the device's address, from %d to %d", lowest, highest)
		case ids[id]:
			problem("id: another unit has %d too; list all its values in one", id)
		case devices[device] || !isName(device):
			problem("name: %q must be this unit's alone, and have up to 32 letters, digits, - and _", device)
		}
		ids[id], devices[device] = true, true
		fields := settings.parseValues(problem)
		units = append(units, &unit{id: byte(id), device: device, fields: fields, blocks: blocksOf(fields)})
	}
	return units, errors.Join(errs...)
}

// Open opens the line, and writes nothing to it.
func (c *Config) Open(ctx context.Context, env plugins.Env) (plugins.Input, error) {
	port, err := c.OpenPort(ctx, env)
	if err != nil {
		return nil, err
	}
	return c.attach(port, env), nil
}
