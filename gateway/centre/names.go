package centre

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"stationgate/gateway/config"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// Operator is the national broker's user for sending commands and auditing. Like every user that is
// not a gateway it has a dot in its name, which no station id can.
const Operator = "centre.operator"

// Names is what a site may name in its own way.
type Names struct {
	Centre string            `toml:"centre"` // the national centre's CCCC
	Up     string            `toml:"exchange"`
	Down   string            `toml:"command_exchange"`
	Types  map[string]string `toml:"types"` // the Type of each kind, where it is not the default
}

// DefaultNames returns the names of CTS2.0.
func DefaultNames() Names { return Names{Centre: "BABJ", Up: "X.OBS", Down: "X.OBS_CTL"} }

func (n Names) validate() error {
	if !stationlist.IsProvince(n.Centre) {
		return fmt.Errorf("centre %q is not a code of four capital letters, such as BABJ", n.Centre)
	}
	if slices.Contains([]string{n.Up, n.bundleExchange(), n.unpackedExchange()}, n.Down) {
		return fmt.Errorf("bulletins and commands cannot share the exchange %s", n.Down)
	}
	for kind := range n.Types {
		if !plugins.IsName(kind) {
			return fmt.Errorf("%q is not the name of a kind: use letters, digits, - and _", kind)
		}
	}
	for _, name := range append(slices.Collect(maps.Values(n.Types)), n.Up, n.Down) {
		if !plugins.IsDottedName(name) {
			return fmt.Errorf("%q is not an exchange or a Type: use letters, digits, - and _, joined by dots", name)
		}
	}
	return nil
}

// kinds maps each Type to its kind.
func (n Names) kinds() map[string]string {
	kinds := map[string]string{}
	for name, kind := range config.Default().Kinds {
		if _, replaced := n.Types[name]; !replaced {
			kinds[kind.Type], kinds[kind.BUFRType] = name, name
		}
	}
	for name, code := range n.Types {
		kinds[code] = name
	}
	delete(kinds, "")
	return kinds
}

// keysFor returns the binding keys of a selector, or none if it is not one.
func (n Names) keysFor(selector string) (keys []string) {
	switch by, value, _ := strings.Cut(selector, ":"); {
	case selector == "*" || selector == "kind:*": // the kinds that only the gateways know too
		return []string{allKeys}
	case by == "province" && stationlist.IsProvince(strings.ToUpper(value)):
		return []string{upKey(strings.ToUpper(value), "*", "#")}
	case by == "station" && plugins.IsName(value):
		return []string{upKey("*", value, "#")}
	case by == "type" && plugins.IsDottedName(value):
		return []string{upKey("*", "*", value)}
	}
	for code, kind := range n.kinds() {
		if ok, _ := path.Match(strings.TrimPrefix(selector, "kind:"), kind); ok {
			keys = append(keys, upKey("*", "*", code))
		}
	}
	slices.Sort(keys)
	return keys
}

// bundleExchange is where a gateway publishes its bundles.
func (n Names) bundleExchange() string { return n.Up + plugins.BundleExchange }

// unpackedExchange is where a receiver publishes single bulletins, in a network with bundles.
func (n Names) unpackedExchange() string { return n.Up + ".UNPACKED" }

// consumerQueue names a queue of bulletins at the national centre or at a province.
func consumerQueue(cccc, consumer string) string { return "Q.OBS." + cccc + "." + consumer }

// privateQueues starts the names of the queues that send and audit make for themselves.
func (n Names) privateQueues() string { return consumerQueue(n.Centre, Operator) + "." }

func upKey(province, station, code string) string {
	return "R.OBS." + province + ".*." + station + "." + code
}

func downKey(s Station, level, code string) string {
	return "R.OBS_CTL." + s.Province + "." + level + "." + s.ID + "." + code
}

// origin is what a routing key says of a bulletin. The broker has checked the key against the
// sender's permissions, which it cannot do for headers.
type origin struct{ province, station, code string }

func originOf(key string) (origin, bool) {
	words := strings.SplitN(key, ".", 6)
	if len(words) < 6 || !plugins.IsName(words[2]) || !plugins.IsName(words[4]) || !plugins.IsDottedName(words[5]) {
		return origin{}, false
	}
	return origin{province: words[2], station: words[4], code: words[5]}, true
}
