package decode

import (
	"cmp"
	_ "embed"
	"strconv"
	"strings"
	"sync"

	"stationgate/plugins"
)

//go:embed elements.txt
var elementsText string

// element is what is known of a code.
type element struct {
	name, nameZH, unit string
	scale              float64 // 0 if it is not known
	isText             bool    // its digits are no quantity, such as those of a time
}

type key struct{ family, code string }

type table map[key]element

// loadTable reads elements.txt, whose heading explains its columns.
var loadTable = sync.OnceValue(func() table {
	t, family := table{}, ""
	for line := range strings.Lines(elementsText) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			family = strings.Trim(line, "[]")
		default:
			cells := strings.Split(line, "|")
			cell := func(i int) string { return strings.TrimSpace(cells[i]) }
			scale, _ := strconv.ParseFloat(cell(1), 64) // Anything else leaves it unknown.
			t[key{family, cell(0)}] = element{cell(3), cell(4), cell(2), scale, cell(1) == "text"}
		}
	}
	return t
})

// corrected returns the element with what the site says of it.
func (e element) corrected(site plugins.Element) element {
	if site.Name != "" {
		e.name, e.nameZH = site.Name, "" // The built-in Chinese name would be as wrong as the English one.
	}
	e.name, e.nameZH = cmp.Or(e.name, site.NameZH), cmp.Or(site.NameZH, e.nameZH)
	if site.Unit != nil {
		e.unit, e.scale = *site.Unit, cmp.Or(e.scale, 1)
	}
	if site.Scale != nil {
		e.scale, e.isText = *site.Scale, false
	}
	return e
}

// with returns the element with a suffix's words added to its name. If either is unknown, so is the result.
func (e element) with(suffix element) element {
	if e.name == "" || suffix.name == "" {
		return element{}
	}
	e.name, e.nameZH = e.name+", "+suffix.name, e.nameZH+"，"+suffix.nameZH
	if suffix.scale == 0 {
		e.unit, e.scale = "", 0
	}
	return e
}

// inUnit returns the element with the unit that an instrument's letter stands for. In the table its own
// unit names the quantity. A letter that is not known leaves the number raw.
func (t table) inUnit(e element, letter string) element {
	if e.unit = t[key{"units", e.unit + " " + letter}].unit; e.unit == "" {
		e.scale = 0
	}
	return e
}
