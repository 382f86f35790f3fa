package bulletin

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	compactLayout = "yyyyMMddHHmmss"

	// groupJoint stands between the parts of a time that a pattern captured in several groups.
	groupJoint = 0x1f
)

var (
	layoutField = regexp.MustCompile(`y+|M+|d+|D+|H+|m+|s+|[YhS]`)
	knownField  = regexp.MustCompile(`^(?:yyyy|yy|MM?|dd?|D|DDD|HH?|mm|ss)$`)
	// The first letters of a layout's fields, in order: the date's, with those of the time of day together.
	knownOrder = regexp.MustCompile(`^[yMdD]*(?:H|Hm|Hms|smH)?[yMdD]*$`)
	// A field without padding needs a separator after it, except in Hmm and Hmmss.
	unseparated = regexp.MustCompile(`(?:^|[^M])M[ydDHms\d]|(?:^|[^d])d[yMDHms\d]|(?:^|[^D])D[yMdHms\d]|(?:^|[^H])H(?:mm(?:ss)?)?[yMdD\d]`)

	minutesAsMonth = regexp.MustCompile(`(HH?[^yMdDHms]?)MM`)
)

// validateLayout refuses a layout by which a time could be misread, and names the right one if it can.
func validateLayout(layout string) error {
	problem := layoutProblem(layout)
	if problem == "" {
		return nil
	}
	likely := strings.NewReplacer("Y", "y", "DD", "dd", "h", "H", "S", "s", "mm", "MM").Replace(layout)
	if likely = minutesAsMonth.ReplaceAllString(likely, "${1}mm"); layoutProblem(likely) == "" {
		return fmt.Errorf("time_layout: %q %s; write %q", layout, problem, likely)
	}
	return fmt.Errorf(`time_layout: %q %s; such as "yyyy-MM-dd HH:mm:ss"`, layout, problem)
}

func layoutProblem(layout string) string {
	order := ""
	for _, field := range layoutField.FindAllString(layout, -1) {
		switch {
		case !knownField.MatchString(field):
			return fmt.Sprintf("has %s, which is none of yyyy, yy, MM, M, dd, d, DDD, D, HH, H, mm and ss", field)
		case strings.Contains(order, field[:1]):
			return fmt.Sprintf("has %s twice (MM is the month, and mm the minute)", field)
		}
		order += field[:1]
	}
	switch has := func(letter string) bool { return strings.Contains(order, letter) }; {
	case !has("y") || has("M") == has("D") || has("d") == has("D"):
		return "needs a year, and either MM and dd or the day of the year, DDD"
	case !knownOrder.MatchString(order):
		return "needs mm right after HH, and ss right after mm (MM is the month, and mm the minute)"
	case unseparated.MatchString(layout):
		return "needs a separator after a field of one letter, whose digits vary in number"
	}
	return ""
}

// parseWall reads a local time by a valid layout. The result is in UTC, whatever zone the text is in.
func parseWall(layout string, p []byte) (time.Time, bool) {
	var year, month, day, yearDay, hour, minute, second int
	for layout != "" {
		letter, width := layout[0], 1
		for width < len(layout) && layout[width] == letter {
			width++
		}
		var field *int
		switch letter {
		case 'y':
			field = &year
		case 'M':
			field = &month
		case 'd':
			field = &day
		case 'D':
			field = &yearDay
		case 'H':
			field = &hour
		case 'm':
			field = &minute
		case 's':
			field = &second
		default:
			// Where two groups meet, the layout may have a separator or none.
			if rest := bytes.TrimPrefix(p, []byte{groupJoint}); len(rest) > 0 && rest[0] == letter {
				p = rest[1:]
			} else if len(rest) == len(p) {
				return time.Time{}, false
			}
			layout = layout[1:]
			continue
		}
		p, layout = bytes.TrimPrefix(p, []byte{groupJoint}), layout[width:]
		digits, most := width, width
		if width == 1 || width == len("DDD") && (layout == "" || !isWord(layout[0])) {
			digits, most = countDigits(p), len("DDD")
		}
		// Loggers write the time of day as one number, in which 5 is 00:05.
		joined := 0
		if letter == 'H' && width == 1 {
			joined = len(layout) - len(strings.TrimLeft(layout, "ms"))
		}
		if digits == 0 || digits > most+joined || countDigits(p[:min(digits, len(p))]) < digits {
			return time.Time{}, false
		}
		for _, b := range p[:digits] {
			*field = *field*10 + int(b-'0')
		}
		switch p, layout = p[digits:], layout[joined:]; {
		case joined == len("mm"):
			hour, minute = hour/100, hour%100
		case joined == len("mmss"):
			hour, minute, second = hour/10000, hour/100%100, hour%100
		case letter == 'y' && width == len("yy"):
			year = fullYear(year)
		}
	}
	if len(p) > 0 {
		return time.Time{}, false
	}
	if yearDay > 0 {
		t := time.Date(year, 1, yearDay, 0, 0, 0, 0, time.UTC)
		if month, day = int(t.Month()), t.Day(); t.Year() != year {
			return time.Time{}, false
		}
	}
	return date(year, month, day, hour, minute, second)
}

// fullYear completes a year of the century. From 70 on it is of the last century, until that year is near.
func fullYear(year int) int {
	if year >= 70 && 2000+year > time.Now().Year()+1 {
		return 1900 + year
	}
	return 2000 + year
}

// date is time.Date, but refuses a field that is out of range. It allows 24:00, which loggers use for midnight.
func date(year, month, day, hour, minute, second int) (time.Time, bool) {
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	midnight := hour == 24 && minute == 0 && second == 0
	if year < 1800 || year > 2200 || t.Month() != time.Month(month) || t.Day() != day || hour > 23 && !midnight || minute > 59 || second > 59 {
		return time.Time{}, false
	}
	return t.Add(time.Duration(hour*3600+minute*60+second) * time.Second), true
}

// timeSuffix matches what changes the meaning of the time of day before it: AM, PM or a zone.
var timeSuffix = regexp.MustCompile(`^(?::\d\d)?(?:\.\d+)?(?: ?(?i:([AP])M)(?:$|[,;"\s])|` +
	`(Z| ?(?:UTC|GMT)(?:[+-][\d:]+)?|\+\d{4}| ?[+-]\d\d:\d\d)(?:$|[^\w:.]|\.\D))`)

// contradiction looks at the text after a time, which ends at p[end]. If an AM, a PM or a zone there shows
// that t is not the time that was meant, it says so.
func contradiction(p []byte, end int, t time.Time, hasSeconds bool) string {
	if rest := bytes.TrimLeft(p[end:], ":0123456789. "); len(rest) == 0 || !strings.ContainsRune("APapZUG+-", rune(rest[0])) {
		return "" // as nearly always, and much quicker than the expression
	}
	m := timeSuffix.FindSubmatch(p[end:])
	if m == nil {
		return ""
	}
	if half := strings.ToUpper(string(m[1])); half == "P" && t.Hour() < 12 || half == "A" && t.Hour() >= 12 {
		return fmt.Sprintf("the time is followed by %sM, but HH counts 24 hours: set the device to a 24-hour clock", half)
	}
	// A sign may also start a value, as in 0600+0123, or the end of a period, as in 06:00-07:00.
	name, afterColon := strings.TrimSpace(string(m[2])), end >= 3 && p[end-3] == ':'
	if name == "" || name[0] == '+' && !afterColon || name[0] == '-' && (!afterColon || !hasSeconds) {
		return ""
	}
	if stated, err := loadZone(name); err == nil && t.In(stated).Format(time.DateTime) != t.Format(time.DateTime) {
		return fmt.Sprintf("the time states its zone as %s, but timezone is %s: set timezone to the zone that the data states", name, t.Location())
	}
	return ""
}
