package decode

import (
	"slices"
	"strings"

	"stationgate/plugins"
)

// readNMEA reads the sentences MWV, MDA and XDR.
func (d *decoder) readNMEA(line string) {
	line, _, _ = strings.Cut(line, "*")
	fields := strings.Split(line, ",")
	if len(fields[0]) != len("$WIMWV") {
		return
	}
	// WI is the talker id of weather instruments.
	talker, sentence, fields := strings.TrimPrefix(fields[0][1:3], "WI"), fields[0][3:], fields[1:]
	switch {
	case sentence == "MWV" && len(fields) >= 4:
		d.readMWV(talker, fields)
	case sentence == "MDA" && len(fields) == 20:
		d.readMDA(talker, fields)
	case sentence == "XDR" && len(fields)%4 == 0:
		d.readXDR(talker, fields)
	}
}

// readMWV reads an angle, R or T for its reference, a speed, the letter of its unit, and V if they are not valid.
func (d *decoder) readMWV(talker string, fields []string) {
	quality := ""
	if len(fields) > 4 && fields[4] != "A" {
		quality = plugins.Missing
	}
	angle, speed := "MWV_angle_"+fields[1], "MWV_speed_"+fields[1]
	d.add(field{angle, talker, fields[0], quality, d.table[key{"NMEA", angle}]})
	d.add(field{speed, talker, fields[2], quality, d.table.inUnit(d.table[key{"NMEA", speed}], fields[3])})
}

// readMDA reads fields whose places and units are fixed. An instrument leaves empty those that it does not measure.
func (d *decoder) readMDA(talker string, fields []string) {
	for i, name := range [...]string{
		0: "pressure_inHg", 2: "pressure_bar", 4: "air_temperature", 6: "water_temperature", 8: "relative_humidity",
		9: "absolute_humidity", 10: "dew_point", 12: "direction_true", 14: "direction_magnetic", 16: "speed_knots", 18: "speed",
	} {
		if code := "MDA_" + name; name != "" {
			d.add(field{code: code, address: talker, text: fields[i], element: d.table[key{"NMEA", code}]})
		}
	}
}

// readXDR reads, for each transducer, the letter of its type, its value, the letter of its unit, and its id.
func (d *decoder) readXDR(talker string, fields []string) {
	for t := range slices.Chunk(fields, 4) {
		if t[0] == "" {
			continue
		}
		f := field{code: "XDR_" + t[0] + "_" + t[3], address: talker, text: t[1]}
		if f.element = d.table.inUnit(d.table[key{"NMEA", "XDR_" + t[0]}], t[2]); t[2] == "#" {
			f.quality = plugins.Missing
		}
		d.add(f)
	}
}
