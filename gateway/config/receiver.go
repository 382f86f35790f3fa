package config

import (
	"maps"
	"slices"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// Receiving returns the settings of an input that reads from a broker. ok is false for any other input.
func (in Input) Receiving() (settings plugins.Receiving, ok bool) {
	return plugins.ReceivingOf(in.Plugin)
}

// IsReceiver reports whether any input reads from a broker.
func (c *Config) IsReceiver() bool {
	for _, input := range c.Inputs {
		if _, ok := input.Receiving(); ok {
			return true
		}
	}
	return false
}

// onlyReceives reports whether the gateway makes no bulletins of its own and takes no commands, and so needs no station.
// An input of an unknown type has its own error, and may be meant to receive.
func (c *Config) onlyReceives() bool {
	for _, sink := range c.Sinks {
		if sink.Commands {
			return false
		}
	}
	for _, input := range c.Inputs {
		if _, ok := input.Receiving(); !ok && input.Plugin != nil {
			return false
		}
	}
	return len(c.Inputs) > 0
}

// InputFor returns the receiving input that a station's bulletins would come through: the first whose list has
// it, or else the first of all. It is empty if the gateway is no receiver.
func (c *Config) InputFor(station string) (input string) {
	for _, name := range slices.Sorted(maps.Keys(c.Inputs)) {
		if _, listed := c.Inputs[name].Stations[station]; listed {
			return name
		} else if _, ok := c.Inputs[name].Receiving(); ok && input == "" {
			input = name
		}
	}
	return input
}

// readLists reads the station list of each input that names one, and tells the spool whether it is a receiver's.
func (l *loader) readLists() {
	l.config.Spool.AtReceiver = l.config.onlyReceives()
	for name, input := range l.config.Inputs {
		settings, _ := input.Receiving()
		if settings.List == "" {
			continue
		}
		stations, _, err := stationlist.Load(string(settings.List))
		if err != nil {
			l.fault("input."+name+".list", "%v", err)
			continue
		}
		input.Stations = make(map[string]stationlist.Station, len(stations))
		for _, s := range stations {
			input.Stations[s.ID] = s
		}
		l.config.Inputs[name] = input
	}
}
