package decode

import (
	"slices"
	"strconv"
	"strings"

	"stationgate/plugins"
)

const (
	datadickTag = "DATADICK,"
	notObserved = "not observed"
)

// qualityOf spells out one of CMA's quality flags.
func qualityOf(flag string) string {
	switch flag {
	case "", "/":
		return ""
	case "0":
		return "good"
	case "1":
		return "doubtful"
	case "2":
		return plugins.Wrong
	case "3":
		return "corrected"
	case "4":
		return "replaced"
	case "7":
		return notObserved
	case "8":
		return plugins.Missing
	case "9":
		return "unchecked"
	}
	return "flag " + flag
}

// frameFields returns a frame's fields without its checksum and its closing ED, or none if it is cut off.
func frameFields(frame string) []string {
	fields := strings.Split(frame, ",")
	if len(fields) < 2 || fields[len(fields)-1] != "ED" {
		return nil
	}
	for i := range fields {
		fields[i] = strings.TrimSpace(fields[i])
	}
	return fields[:len(fields)-2]
}

// readBG reads pairs of a code and a scaled integer, then a field with a quality digit for each, then pairs of status.
func (d *decoder) readBG(frame string) {
	const toCounts = 4 // from the device type, past its number, the time and the frame id
	fields := frameFields(frame)
	for _, at := range [...]int{3, 6, 7} {
		if len(fields) < at+toCounts+2 || len(fields[at]) != 4 || fields[at][0] != 'Y' {
			continue
		}
		count, err := strconv.ParseUint(fields[at+toCounts], 10, 16)
		n, rest := int(count), fields[at+toCounts+2:]
		if err != nil || len(rest) < 2*n {
			return
		}
		pairs, status, flags := rest[:2*n], rest[2*n:], ""
		if len(status)%2 == 1 {
			flags, status = status[0], status[1:]
		}
		// Without a flag for each element the count is wrong, or no flag can be told to belong to its element.
		if len(flags) != n {
			return
		}
		for i := range n {
			d.add(field{code: pairs[2*i], text: pairs[2*i+1], quality: qualityOf(flags[i : i+1]), element: d.table.bg(pairs[2*i])})
		}
		d.addStatus("BG status", status)
		return
	}
}

// bg looks up a code that may have a sensor's height in it, and a letter for a statistic at its end.
func (t table) bg(code string) element {
	if e, ok := t[key{"BG", code}]; ok || code == "" {
		return e
	}
	if before, after, ok := strings.Cut(code, "150"); ok {
		return t[key{"BG", before + after}].with(t[key{"BG suffix", "150"}])
	}
	last := len(code) - 1
	return t[key{"BG", code[:last]}].with(t[key{"BG suffix", code[last:]}])
}

func (d *decoder) addStatus(family string, pairs []string) {
	for pair := range slices.Chunk(pairs[:len(pairs)&^1], 2) {
		d.add(field{code: pair[0], text: pair[1], element: d.table[key{family, pair[0]}]})
	}
}

// readDatadick reads triples of a code, a decimal value and a quality, then pairs of status, whose codes start in lower case.
func (d *decoder) readDatadick(frame string) {
	const header, product = 6, 4 // counted after the tag
	_, frame, _ = strings.Cut(frame, datadickTag)
	fields := frameFields(frame)
	if len(fields) < header {
		return
	}
	rest := fields[header:]
	for fields[product] == "OB" && len(rest) > 0 && !startsWithin(rest[0], 'a', 'z') {
		if len(rest) < 3 || !startsWithin(rest[0], 'A', 'Z') || len(rest[2]) > 1 {
			d.values = d.values[:0] // A field is lacking somewhere, so the triples are out of step.
			return
		}
		code, suffix, hasSuffix := strings.Cut(rest[0], "_")
		e := d.table[key{"DATADICK", code}]
		if hasSuffix {
			e = e.with(d.table[key{"DATADICK suffix", suffix}])
		}
		d.add(field{code: rest[0], text: rest[1], quality: qualityOf(rest[2]), element: e})
		rest = rest[3:]
	}
	d.addStatus("DATADICK status", rest)
}

func startsWithin(s string, first, last byte) bool { return s != "" && first <= s[0] && s[0] <= last }

// readReply reads an older station's reply: a mask, perhaps a field with a quality digit for each of its
// ones, and a value for each. The mask's length tells the layout, so a code is such as DMGD139_15.
func (d *decoder) readReply(line string) {
	const header, longestValue = 5, 6
	fields := strings.Fields(line)
	if last := fields[len(fields)-1]; len(last) == len("*HH") && last[0] == '*' && last[1] != '*' {
		fields = fields[:len(fields)-1]
	}
	if len(fields) <= header || strings.Trim(fields[header-1], "01") != "" {
		return
	}
	mask, values, flags := fields[header-1], fields[header:], ""
	n := strings.Count(mask, "1")
	if len(values[0]) == n && (len(values) > n || n > longestValue) {
		flags, values = values[0], values[1:]
	}
	// One make of collector writes nothing for a value that it flags as missing.
	leavesOut := len(values) < n && len(values)+strings.Count(flags, "8") == n
	if len(values) != n && !leavesOut {
		return
	}
	family := fields[0] + strconv.Itoa(len(mask))
	for i := range len(mask) {
		if mask[i] != '1' {
			continue
		}
		place := strconv.Itoa(i + 1)
		f := field{code: family + "_" + place, element: d.table[key{family, place}]}
		if flags != "" {
			f.quality, flags = qualityOf(flags[:1]), flags[1:]
		}
		if !leavesOut || f.quality != plugins.Missing {
			f.text, values = values[0], values[1:]
		}
		d.add(f)
	}
}
