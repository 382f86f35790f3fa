package simulator

import (
	"cmp"
	"slices"
	"strings"
)

// datadickForm is the part of a DATADICK frame between its time and its checksum, size bytes long. Once the
// elements have run out they come again, as if from further sensors.
func datadickForm(elements []element, size int) *form {
	whole := map[string]string{
		"ADA5": "HUMIA", "AEA": "WDIRA", "AEB": "WDIRB", "AEC": "WDIRC", "AED": "WDIRD", "AEF": "WDIRE", "AMA": "VISIA", "AMB": "VISIB",
		"AJA": "SGRAA", "AJB": "NERAA", "AJC": "SDRAA", "AJD": "SSRAA", "AJE": "SRRAA", "AJG": "LSRAA", "AJH": "LERAA",
	}
	inTenths := map[string]string{
		"AAA5": "TEMPA", "AGA": "PRESA", "AHA": "PRECA", "AFA": "WSPDA", "AFB": "WSPDB", "AFC": "WSPDC", "AFD": "WSPDD", "AFF": "WSPDE",
		"ABA": "STEMA", "ABB": "STEMB", "AB5": "STEMC", "AB10": "STEMD", "AB15": "STEME", "AB20": "STEMF", "AB40": "STEMG",
		"AB80": "STEMH", "AB160": "STEMI", "AB320": "STEMJ", "AJF": "UVRAD",
	}
	f := &form{}
	for n := 0; ; n++ {
		e := elements[n%len(elements)]
		name := cmp.Or(whole[e.name], inTenths[e.name], e.name)
		if len(f.text)+len(name)+e.width+len(",.,0,")+leastFlags > size {
			break
		}
		if f.print("%s,", name); inTenths[e.name] != "" {
			e.width++
			f.tenths(&e)
		} else {
			f.blank(&e)
		}
		f.print(",0,")
	}
	f.padWithFlags(size)
	return f
}

// replyForm is the mask and the values of an older station's reply. places names the element at each of the mask's ones, from 1.
func replyForm(maskLength int, elements []element, places map[int]string) *form {
	f := &form{text: []byte(strings.Repeat("0", maskLength))}
	for i := range maskLength {
		if at := slices.IndexFunc(elements, func(e element) bool { return e.name == places[i+1] }); at >= 0 {
			f.text[i] = '1'
			f.print(" ")
			f.blank(&elements[at])
		}
	}
	return f
}
