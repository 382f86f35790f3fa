// Package line opens a serial port, or the socket of a serial device server, and lets several tasks
// take turns on it. It knows no device and no format.
//
// Of this module it imports only the contract.
package line

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Options says which line to open, and how. An input's config embeds it.
type Options struct {
	Device      string `toml:"device"` // a path, or tcp://host:port
	Baud        int    `toml:"baud"`
	DataBits    int    `toml:"data_bits"`
	Parity      string `toml:"parity"`
	StopBits    int    `toml:"stop_bits"`
	FlowControl string `toml:"flow_control"`
}

// Defaults returns 9600 baud, 8N1, with no flow control.
func Defaults() Options {
	return Options{Baud: 9600, DataBits: 8, Parity: "none", StopBits: 1, FlowControl: "none"}
}

// Speeds lists the values of the baud setting.
func Speeds() []int {
	return []int{300, 600, 1200, 1800, 2400, 4800, 9600, 14400, 19200, 28800, 38400, 57600, 115200, 230400, 460800, 921600}
}

func isWindowsName(device string) bool {
	return regexp.MustCompile(`(?i)^(\\\\\.\\)?COM[0-9]+:?$`).MatchString(device)
}

// SetBase makes a relative device path count from dir.
func (o *Options) SetBase(dir string) {
	if o.Device != "" && !filepath.IsAbs(o.Device) && !strings.Contains(o.Device, "://") && !isWindowsName(o.Device) {
		o.Device = filepath.Join(dir, o.Device)
	}
}

// Validate reports every setting that cannot work.
func (o *Options) Validate() error {
	return errors.Join(
		o.validateDevice(),
		OneOf("baud", o.Baud, Speeds()),
		OneOf("data_bits", o.DataBits, []int{5, 6, 7, 8}),
		OneOf("parity", strings.ToLower(o.Parity), []string{"none", "even", "odd", "mark", "space"}),
		OneOf("stop_bits", o.StopBits, []int{1, 2}),
		OneOf("flow_control", strings.ToLower(o.FlowControl), []string{"none", "rtscts", "xonxoff"}),
	)
}

// OneOf returns an error that names the setting, unless its value is among those allowed.
func OneOf[T comparable](key string, value T, allowed []T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s: %#v is not one of %v", key, value, allowed)
}

// Server returns the address of a tcp:// device.
func (o *Options) Server() (address string, ok bool) {
	scheme, rest, _ := strings.Cut(o.Device, "://")
	return strings.TrimSuffix(rest, "/"), strings.EqualFold(scheme, "tcp")
}

func (o *Options) validateDevice() error {
	if o.Device == "" {
		return errors.New(`device: required, such as "/dev/ttyUSB0" or "tcp://192.168.1.20:4001"`)
	}
	if !strings.Contains(o.Device, "://") {
		return nil
	}
	address, ok := o.Server()
	host, port, _ := net.SplitHostPort(address)
	if n, err := strconv.ParseUint(port, 10, 16); !ok || err != nil || n == 0 || host == "" || strings.Contains(host, "@") {
		return errors.New(`device: a serial device server is written as tcp://host:port, such as "tcp://192.168.1.20:4001"`)
	}
	return nil
}

// Transmission returns how long n bytes occupy the line.
func (o *Options) Transmission(n int) time.Duration {
	bits := 1 + o.DataBits + o.StopBits
	if o.HasParity() {
		bits++
	}
	return time.Duration(n*bits) * time.Second / time.Duration(o.Baud)
}

// HasParity reports whether each byte has a parity bit.
func (o *Options) HasParity() bool { return !strings.EqualFold(o.Parity, "none") }
