package decode

import (
	"strings"

	"stationgate/plugins"
)

// readWXT reads a Vaisala WXT's line, such as 0R2,Ta=13.8C,Ua=75.2P. Each value ends in the letter of its
// unit, or in # if it is not valid. After a lower-case r the line ends in a CRC.
func (d *decoder) readWXT(line string) {
	const crcLength = 3
	address, fields := strings.TrimPrefix(line[:1], "0"), line[len("0R1,"):]
	if line[1] == 'r' {
		fields = fields[:max(0, len(fields)-crcLength)]
	}
	for pair := range strings.SplitSeq(fields, ",") {
		code, text, _ := strings.Cut(pair, "=")
		if len(code) != 2 || text == "" || strings.Contains(text, "=") {
			continue
		}
		f := field{code: code, address: address, text: text, element: d.table[key{"WXT", code}]}
		if last := len(text) - 1; !f.isText {
			letter := ""
			if !startsWithin(text[last:], '0', '9') {
				f.text, letter = text[:last], text[last:]
			}
			if f.element = d.table.inUnit(f.element, letter); letter == "#" {
				f.quality = plugins.Missing
			}
		}
		d.add(f)
	}
}
