// Package stationlist reads the list of a network's stations, a CSV file as a spreadsheet saves it. The centre's
// tools and the receiver share it. Of this module it imports only the contract.
package stationlist

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"stationgate/plugins"
)

const (
	maxList     = 64 << 20
	maxProblems = 20
)

// Station is one row of a station list.
type Station struct {
	ID       string
	Name     string // may be empty
	Province string
	Level    string
	Gateway  string      // the station whose gateway serves it; often itself
	Expected Expectation // nil when the list does not say

	line int
}

// columns gives the headings that each column goes by, in lower case and without punctuation.
var columns = map[string][]string{
	"station":  {"station", "stationid", "iiiii", "区站号", "站号"},
	"province": {"province", "cccc", "编报中心"},
	"name":     {"name", "stationname", "站名", "台站名称"},
	"level":    {"level"},
	"gateway":  {"gateway"},
	"kinds":    {"kinds"},
}

// Load reads a station list, and names the columns that it had no use for.
func Load(path string) (stations []Station, ignored []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, fmt.Errorf("station list: %w", err)
	}
	defer file.Close()
	if stations, ignored, err = Read(file); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return stations, ignored, nil
}

// Read is Load for a list that is not in a file.
func Read(r io.Reader) ([]Station, []string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)), maxList+1))
	if err != nil {
		return nil, nil, err
	}
	if len(text) > maxList {
		return nil, nil, fmt.Errorf("it is larger than %s, which is the limit", plugins.Size(maxList))
	}
	if !utf8.Valid(text) { // A Chinese spreadsheet saves CSV in GBK.
		text, _ = simplifiedchinese.GB18030.NewDecoder().Bytes(text) // What cannot be decoded is replaced.
	}
	t, err := findTable(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	if err != nil {
		return nil, nil, err
	}
	stations, problems := t.stations()
	if len(problems) == 0 {
		problems = crossCheck(stations)
	}
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fmt.Errorf("and %d more", more))
	}
	if len(problems) > 0 {
		return nil, nil, errors.Join(problems...)
	}
	return stations, t.ignored, nil
}

// table is a list whose heading has been read.
type table struct {
	rows    *csv.Reader
	heading []string
	at      map[string]int
	ignored []string
}

// findTable looks for the heading, which also tells the separator. What stands above it is a title.
func findTable(text string) (*table, error) {
	for _, separator := range ",;\t" {
		rows := csv.NewReader(strings.NewReader(text))
		rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
		for range 100 {
			row, _ := rows.Read() // a row that cannot be read is not the heading
			t, twice := readHeading(row)
			_, hasStation := t.at["station"]
			if _, hasProvince := t.at["province"]; !hasStation || !hasProvince {
				continue
			}
			if twice != "" {
				return nil, fmt.Errorf("two columns give the %s: rename one", twice)
			}
			t.rows = rows
			return t, nil
		}
	}
	return nil, errors.New(`no row names both a "station" and a "province" column; add that heading, and save the list as CSV in UTF-8`)
}

func readHeading(row []string) (t *table, twice string) {
	t = &table{heading: row, at: map[string]int{}}
	for i, cell := range row {
		name := columnOf(cell)
		if _, taken := t.at[name]; taken && name == "name" {
			name = "" // A list may name its stations in two languages.
		} else if taken {
			twice = name
		}
		if name != "" {
			t.at[name] = i
		} else if !blank(cell) {
			t.ignored = append(t.ignored, cell)
		}
	}
	return t, twice
}

func columnOf(heading string) string {
	heading = strings.Join(strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return !unicode.IsLetter(r) }), "")
	for name, headings := range columns {
		if slices.Contains(headings, heading) {
			return name
		}
	}
	return ""
}

func blank(cells ...string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

func (t *table) stations() (stations []Station, problems []error) {
	for {
		row, err := t.rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			err = fmt.Errorf(`line %d: a quote mark is unclosed, or stands inside a cell; write a value alone, as 01001 and not ="01001"`, bad.StartLine)
		}
		if err != nil {
			return nil, append(problems, err)
		}
		if blank(row...) || slices.Equal(row, t.heading) {
			continue
		}
		s, err := t.station(row)
		s.line, _ = t.rows.FieldPos(0)
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", s.line, err))
		}
		stations = append(stations, s)
	}
	if len(stations) == 0 {
		problems = append(problems, errors.New("it lists no station"))
	}
	return stations, problems
}

func (t *table) station(row []string) (s Station, err error) {
	cell := func(column string) string {
		if i, ok := t.at[column]; ok && i < len(row) {
			return strings.TrimSpace(row[i])
		}
		return ""
	}
	if len(row) > len(t.heading) && !blank(row[len(t.heading):]...) {
		return s, fmt.Errorf("it has %d cells under %d headings; put quotes around a cell that holds a %q", len(row), len(t.heading), t.rows.Comma)
	}
	s = Station{
		ID:       cell("station"),
		Name:     strings.Join(strings.Fields(cell("name")), " "),
		Province: strings.ToUpper(cell("province")),
		Level:    cmp.Or(strings.ToUpper(cell("level")), "N"),
		Gateway:  cmp.Or(cell("gateway"), cell("station")),
	}
	if len(s.ID) < 5 && s.ID != "" && strings.Trim(s.ID, "0123456789") == "" {
		return s, fmt.Errorf("station %s has fewer than five digits: if the spreadsheet dropped leading zeros, format the column as text", s.ID)
	}
	if err := s.Validate(); err != nil {
		return s, err
	}
	s.Expected, err = ParseExpectation(cell("kinds"))
	return s, err
}

// Validate keeps out of keys, patterns and file names whatever could change their meaning.
func (s Station) Validate() error {
	switch {
	case !plugins.IsName(s.ID):
		return fmt.Errorf("station %.70q is not an id of letters and digits, such as 57494", s.ID)
	case !IsProvince(s.Province):
		return fmt.Errorf("province %.70q is not a code of four letters, such as BCWH", s.Province)
	case s.Level != "N" && s.Level != "P":
		return fmt.Errorf("level %.70q is not N (national) or P (regional)", s.Level)
	}
	return nil
}

// IsProvince reports whether code is four capital letters.
func IsProvince(code string) bool {
	return len(code) == 4 && strings.Trim(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}

func crossCheck(stations []Station) (problems []error) {
	byID := make(map[string]Station, len(stations))
	for _, s := range stations {
		if first, twice := byID[s.ID]; twice {
			problems = append(problems, fmt.Errorf("line %d: station %s is on line %d too", s.line, s.ID, first.line))
			continue
		}
		byID[s.ID] = s
	}
	for _, s := range stations {
		if g := byID[s.Gateway]; g.Gateway != s.Gateway || g.Province != s.Province {
			problems = append(problems, fmt.Errorf("line %d: gateway %.70q must be listed as a station of %s that is its own gateway", s.line, s.Gateway, s.Province))
		}
	}
	return problems
}

// DefaultKinds is what is due from a station whose row names no kinds.
const DefaultKinds = plugins.SurfaceMinute + "," + plugins.SurfaceHourly

// Expectation gives the kinds that a station should send, each with the time between two bulletins.
type Expectation map[string]time.Duration

// UsualInterval returns the time between two bulletins of a built-in kind, or 0 if it has no rhythm.
func UsualInterval(kind string) time.Duration {
	switch kind {
	case plugins.SurfaceMinute, plugins.RadiationMinute, plugins.Status:
		return time.Minute
	case plugins.SurfaceHourly, plugins.RadiationHourly:
		return time.Hour
	}
	return 0
}

// ParseExpectation reads text such as "surface-minute=5m surface-hourly". Empty text gives nil.
func ParseExpectation(text string) (Expectation, error) {
	if blank(text) {
		return nil, nil
	}
	expected := Expectation{}
	for _, item := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' }) {
		kind, every, given := strings.Cut(item, "=")
		interval := plugins.Duration(UsualInterval(kind))
		if given {
			if err := interval.UnmarshalText([]byte(every)); err != nil {
				return nil, fmt.Errorf("kinds: %w", err)
			}
		}
		if !plugins.IsName(kind) || interval.Std() < time.Second {
			return nil, fmt.Errorf("kinds: %.70q is not a minute, hourly or status kind, or a kind with its interval, such as other=10m", item)
		}
		expected[kind] = interval.Std()
	}
	return expected, nil
}
