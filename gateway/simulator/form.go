package simulator

import (
	"fmt"
	"strings"
)

// form is the fixed text of a bulletin, with blanks where the readings go.
type form struct {
	text   []byte
	blanks []blank
}

type blank struct {
	end     int
	element *element
}

func (f *form) print(format string, args ...any) { f.text = fmt.Appendf(f.text, format, args...) }

func (f *form) blank(e *element) {
	f.text = append(f.text, strings.Repeat("0", e.width)...)
	f.blanks = append(f.blanks, blank{len(f.text), e})
}

// tenths is blank for a reading with one decimal. The point is one of the element's bytes.
func (f *form) tenths(e *element) {
	f.blank(e)
	f.text[len(f.text)-2] = '.'
}

// fill appends the form with the weather's readings in it.
func (f *form) fill(dst []byte, w weather) []byte {
	start := len(dst)
	dst = append(dst, f.text...)
	for sensor, b := range f.blanks {
		digits := dst[start+b.end-b.element.width : start+b.end]
		v := w.read(b.element, sensor)
		if v < 0 {
			digits[0], digits, v = '-', digits[1:], -v
		}
		for i := len(digits) - 1; i >= 0; i-- {
			if digits[i] != '.' {
				digits[i], v = byte('0'+v%10), v/10
			}
		}
	}
	return dst
}

// frameForm is the part of a BG frame between its frame id and its checksum, size bytes long.
// Once the elements have run out they come again, as their extremes and means.
func frameForm(elements []element, size int) *form {
	const counts = "000,00,"
	f := &form{text: []byte(counts)}
	n := 0
	for ; ; n++ {
		e := &elements[n%len(elements)]
		name := e.name + []string{"", "a", "c", "i", "j", "k", "l", "m"}[n/len(elements)]
		// Each element also takes a digit of the quality field.
		if len(f.text)+len(name)+e.width+2+n+2+leastFlags > size {
			break
		}
		f.print("%s,", name)
		f.blank(e)
		f.print(",")
	}
	f.print("%s,", strings.Repeat("0", n))
	copy(f.text, fmt.Sprintf("%03d,%02d,", n, f.padWithFlags(size)))
	return f
}

// leastFlags is the fewest bytes that padWithFlags can fill exactly.
const leastFlags = 20

// padWithFlags adds pairs of status until the form is size bytes long, and returns how many they are.
func (f *form) padWithFlags(size int) (flags int) {
	for ; len(f.text) < size; flags++ {
		// Flags of five and six bytes add up to any length from twenty on.
		if (size-len(f.text))%5 == 0 {
			f.print("t%c,0,", 'A'+flags)
		} else {
			f.print("xA%c,0,", 'A'+flags)
		}
	}
	return flags
}

// reportForm is a text report of about size bytes: groups of digits, in lines.
func reportForm(elements []element, size int, lineEnd string) *form {
	f := &form{}
	for n := 0; len(f.text) < size-2; n++ {
		if n > 0 && n%len(elements) == 0 {
			f.print("%s", lineEnd)
		} else if n > 0 {
			f.print(" ")
		}
		f.blank(&elements[n%len(elements)])
	}
	return f
}

var healthFlags = []string{"z", "rA", "rB", "rC", "qA", "qB", "qC", "qD", "qE", "tF", "tFC", "wAA", "xEA", "xFA"}

// healthForm is about size bytes of what the sensors say of themselves. For each there are fourteen
// flags and four readings, as in a real status frame. open takes the sensor's number, and before
// takes a field's name.
func healthForm(size int, open, before, after, end string) *form {
	f := &form{}
	fields := len(healthElements) + len(healthFlags)
	for n := 0; len(f.text)+len(end) < size-4; n++ {
		field := n % fields
		if field == 0 {
			if n > 0 {
				f.print("%s", end)
			}
			f.print(open, n/fields+1)
		}
		if field < len(healthElements) {
			// No two sensors have the same supply, signal or temperature.
			e := healthElements[field]
			e.mean *= 1 + 0.3*noise(uint64(n))
			e.driver = uint64(n/fields) % drivers
			f.print(before, e.name)
			if e.name == "wA" || e.name == "xE" {
				f.tenths(&e)
			} else {
				f.blank(&e)
			}
		} else {
			f.print(before+"0", healthFlags[field-len(healthElements)])
		}
		f.print("%s", after)
	}
	f.print("%s", end)
	return f
}
