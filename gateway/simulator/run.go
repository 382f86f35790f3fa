package simulator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"stationgate/plugins"
)

// Run is a whole simulated station, as the flags of the command line describe it.
type Run struct {
	Station string
	Seed    uint64
	Speed   float64
	Start   string        // a time in UTC; empty is now
	Ago     time.Duration // start this long ago, and slow to real time on reaching the present

	Port    string // a path for the link to a pseudo-terminal, or tcp://host:port
	Dialect string
	Layout  string
	Devices []string // each as TYPE,NUMBER
	Push    bool
	Baud    int
	Faults  []string

	Instrument string // on Port, in place of CMA devices

	Dir   string
	Kinds []string // in Dir; empty is all that Port does not give
}

const fastest = 100_000 // a year in five minutes, and centuries before a Duration overflows

// Serve checks the settings, says on notes where the station is, and runs it until ctx ends.
func (r Run) Serve(ctx context.Context, notes io.Writer) error {
	opts, errLine := r.options()
	clock, errClock := r.clock()
	kinds, errKinds := r.kinds(opts.Devices)
	if err := errors.Join(errLine, errClock, errKinds); err != nil {
		return err
	}
	if r.Ago > 0 && r.Speed > 1 {
		caughtUp := time.Duration(float64(r.Ago) / (r.Speed - 1))
		defer time.AfterFunc(caughtUp, func() { clock.SetSpeed(1) }).Stop()
	}
	opts.Clock = clock
	line := NewLine(opts)

	group, ctx := errgroup.WithContext(ctx)
	if address, ok := strings.CutPrefix(r.Port, "tcp://"); ok {
		listener, err := listenLoopback(address)
		if err != nil {
			return fmt.Errorf("--port: %w", err)
		}
		r.Port = "tcp://" + listener.Addr().String()
		group.Go(func() error { return line.ServeListener(ctx, listener) })
	} else if r.Port != "" {
		group.Go(func() error { return line.ServePty(ctx, r.Port) })
	}
	if r.Instrument != "" {
		fmt.Fprintf(notes, "station %s is on %s, instrument %s\n", r.Station, r.Port, r.Instrument)
	} else if r.Port != "" {
		fmt.Fprintf(notes, "station %s is on %s, dialect %s\n", r.Station, r.Port, r.Dialect)
	}
	if r.Dir != "" {
		fmt.Fprintf(notes, "station %s writes %s in %s\n", r.Station, strings.Join(kinds, ", "), r.Dir)
		group.Go(func() error { return opts.Station.ServeFolder(ctx, r.Dir, kinds, clock) })
	}
	return group.Wait()
}

// listenLoopback refuses other addresses: anyone who could connect could command the device.
func listenLoopback(address string) (net.Listener, error) {
	tcp, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !tcp.IP.IsLoopback() {
		return nil, fmt.Errorf("%q is not on loopback: use one such as tcp://127.0.0.1:4001", address)
	}
	return net.ListenTCP("tcp", tcp)
}

func (r Run) options() (Options, error) {
	var errs []error
	if r.Port == "" && r.Dir == "" {
		errs = append(errs, errors.New("give --port, --dir or both, such as --port ./aws --dir ./isos"))
	}
	if !regexp.MustCompile(`^[0-9A-Za-z]{5,6}$`).MatchString(r.Station) {
		errs = append(errs, fmt.Errorf("--station: %q is not five or six letters and digits", r.Station))
	}
	if !slices.Contains([]string{Plain, Addressed, Terminal}, r.Dialect) {
		errs = append(errs, fmt.Errorf("--dialect: %q is not one of plain, addressed, terminal", r.Dialect))
	}
	if !slices.Contains([]string{"", WXT, NMEA, Modbus}, r.Instrument) {
		errs = append(errs, fmt.Errorf("--instrument: %q is not one of wxt, nmea, modbus", r.Instrument))
	} else if r.Instrument != "" && (r.Port == "" || len(r.Devices) > 0 || r.Dialect != Plain) {
		errs = append(errs, errors.New("--instrument: it needs --port, and takes no --device or --dialect"))
	}
	layout, ok := map[string]Layout{"position": WithPosition, "short": Short, "version": WithVersion, "datadick": Datadick}[r.Layout]
	if !ok {
		errs = append(errs, fmt.Errorf("--layout: %q is not one of position, short, version, datadick", r.Layout))
	}
	if r.Baud < 0 {
		errs = append(errs, fmt.Errorf("--baud: %d is negative", r.Baud))
	}
	opts := Options{Station: Station{ID: r.Station, Seed: r.Seed, Layout: layout}, Dialect: r.Dialect, Push: r.Push, Baud: r.Baud, Instrument: r.Instrument}
	for _, device := range r.Devices {
		if !regexp.MustCompile(`^Y[A-Z0-9]{3,6},[A-Z0-9]{3}$`).MatchString(device) {
			errs = append(errs, fmt.Errorf("--device: %q is not a type and a number, such as YTMP,000 or YHUMI00,N01", device))
			continue
		}
		deviceType, number, _ := strings.Cut(device, ",")
		opts.Devices = append(opts.Devices, Address{deviceType, number})
	}
	for _, name := range r.Faults {
		if add, known := faultNames[name]; known {
			add(&opts.Faults)
		} else {
			errs = append(errs, fmt.Errorf("--fault: %q is not one of %s", name, strings.Join(FaultNames(), ", ")))
		}
	}
	return opts, errors.Join(errs...)
}

func (r Run) clock() (*Clock, error) {
	switch {
	case !(r.Speed > 0 && r.Speed <= fastest):
		return nil, fmt.Errorf("--speed: %v is not above 0 and at most %d", r.Speed, fastest)
	case r.Ago < 0, r.Ago > 0 && r.Start != "":
		return nil, errors.New("--ago: give a positive time such as 3h, and no --start")
	case r.Start == "":
		return NewClock(time.Now().Add(-r.Ago), r.Speed), nil
	}
	start, err := time.Parse("2006-01-02 15:04", r.Start)
	if err != nil {
		return nil, fmt.Errorf(`--start: %q is not a time such as "2027-01-01 05:30"`, r.Start)
	}
	return NewClock(start, r.Speed), nil
}

// kinds leaves out of the folder what the line gives, so that a gateway reading both gets each once.
func (r Run) kinds(devices []Address) ([]string, error) {
	for _, kind := range r.Kinds {
		if !slices.Contains(Kinds, kind) {
			return nil, fmt.Errorf("--kind: %q is not one of %s", kind, strings.Join(Kinds, ", "))
		}
	}
	if len(r.Kinds) > 0 {
		return r.Kinds, nil
	}
	radiation := slices.ContainsFunc(devices, Address.radiation)
	surface := len(devices) == 0 || slices.ContainsFunc(devices, func(a Address) bool { return !a.radiation() })
	onLine := map[string]bool{
		plugins.SurfaceMinute: surface, plugins.SurfaceHourly: surface,
		plugins.RadiationMinute: radiation, plugins.RadiationHourly: radiation,
	}
	return slices.DeleteFunc(slices.Clone(Kinds), func(kind string) bool { return r.Port != "" && r.Instrument == "" && onLine[kind] }), nil
}
