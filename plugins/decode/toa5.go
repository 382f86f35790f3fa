package decode

import (
	"encoding/csv"
	"slices"
	"strings"
)

// readTOA5 reads a Campbell table's header and one row. The header names the columns and, in TOA5, their units.
func (d *decoder) readTOA5(body string) {
	at := strings.IndexAny(body, ",;\t")
	if at < 0 {
		return
	}
	reader := csv.NewReader(strings.NewReader(strings.ReplaceAll(body, "\r", "\n")))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = rune(body[at]), -1, true
	lines, err := reader.ReadAll()
	lines = slices.DeleteFunc(lines, func(line []string) bool { return len(line) == 1 && strings.TrimSpace(line[0]) == "" })
	var units []string
	switch {
	case err != nil:
		return
	case len(lines) == 5 && lines[0][0] == "TOA5":
		units = lines[2]
	case len(lines) != 3 || lines[0][0] != "TOACI1":
		return
	}
	names, row := lines[1], lines[len(lines)-1]
	if len(names) != len(row) {
		return
	}
	for i, name := range names {
		f := field{code: strings.Trim(name, `" `), text: strings.Trim(row[i], `" `), element: element{scale: 1}}
		if i < len(units) {
			f.unit = strings.Trim(units[i], `" `)
		}
		// A spreadsheet that separates by semicolons writes decimal commas.
		if pointed := strings.Replace(f.text, ",", ".", 1); reader.Comma == ';' {
			if _, isNumber := parseNumber(pointed); isNumber {
				f.text = pointed
			}
		}
		if f.unit != "TS" && f.unit != "RN" && !slices.Contains([]string{"TIMESTAMP", "TMSTAMP", "RECORD", "RECNBR"}, strings.ToUpper(f.code)) {
			d.add(f)
		}
	}
}
