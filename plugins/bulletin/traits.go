package bulletin

import (
	"fmt"

	"stationgate/plugins"
)

// InputTraits gives the kinds, the zone and the encoding that follow from the settings, for any config that embeds them.
func (s Settings) InputTraits() plugins.InputTraits {
	kinds := map[string]string{"kind": s.Kind}
	for i, rule := range s.Names {
		kinds[fmt.Sprintf("names.%d.kind", i)] = rule.Kind
	}
	for device, kind := range s.DeviceKinds {
		if kind != surface && kind != radiation {
			kinds["device_kinds."+device] = kind
		}
	}
	traits := plugins.InputTraits{Kinds: kinds, Zone: s.Location()}
	if s.format() == CMA {
		traits.Encoding = "gb18030"
	}
	return traits
}

// CMACommands returns the rules for a device that takes CMA's commands. Only an addressed device takes
// DI,YTMP,000 for a question: a plain one would change its type.
func CMACommands(addressed bool) *plugins.CommandRules {
	const address, numbers = `,Y[A-Z0-9]{3,6},[A-Z0-9]{3}`, `[-0-9:, ]*`
	// A report takes only times and frame ids. A setting is read when it stands alone, and changed by any argument.
	reports := `(READDATA|DOWN|AUTOCHECK|STAT|HELP|DMGD|DMRD|DHGD|DHRD)([, ]` + numbers + `|` + address + `(,` + numbers + `)?)?`
	settings := `(DATE|TIME|DATETIME|SETCOM|SETCOMWAY|FTD|QZ|ST|DI|ID|LAT|LONG)`
	if addressed {
		settings += `(` + address + `)?`
	}
	return &plugins.CommandRules{Reads: []string{reports, settings}, SetsClock: "DATETIME"}
}
