package readings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"stationgate/gateway/e2e/rig"
)

// The writers do only what a gateway could see. A round begins with everything read, and only its first
// step removes or replaces content.

// writersPatience is how long the gateway waits for the rest of a row.
const writersPatience = 500 * time.Millisecond

const toa5Header = "\"TOA5\",\"site\",\"CR1000\",\"1\",\"os\",\"program\",\"1\",\"Minute\"\r\n" +
	"\"TIMESTAMP\",\"Rain\",\"Pressure\"\r\n\"TS\",\"mm\",\"hPa\"\r\n\"\",\"Tot\",\"Smp\"\r\n"

// addFolder adds a files input, with an old file that ignore_older must leave out.
func (s *station) addFolder(input, settings string) {
	s.config += fmt.Sprintf("\n[input.%s]\ntype = 'files'\ndir = 'in/%[1]s'\nignore_older = '1h'\nquiet = '200ms'\nrescan = '200ms'\npatience = '%v'\n%s\n",
		input, writersPatience, settings)
	old := time.Now().Add(-48 * time.Hour)
	rig.Must(s.t, os.Chtimes(s.daemon.WriteFile("in/"+input+"/archive.txt", []byte("20191231000000 9.9\r\n")), old, old))
}

// misdate gives a file the mtime of a writer whose clock is wrong.
func (s *source) misdate(path string) {
	year := []int{1970, 2000, 2019, 2037}[s.random.IntN(4)]
	mtime := time.Date(year, 1, 2, 0, 0, s.random.IntN(1e7), 0, time.UTC)
	s.step("set the mtime to %v", mtime)
	rig.Must(s.station.t, os.Chtimes(path, mtime, mtime))
}

// growingFile is a file to which a logger appends rows.
type growingFile struct {
	*source
	path, header string
	row          func(*growingFile) string
	timed        bool

	minute    int
	rows      []string // the whole ones in the file
	cut       string   // the row that is partly written
	cutAt     int
	rotations int
}

func (f *growingFile) clock(layout string) string {
	return rig.FirstFrame.Add(time.Duration(f.minute) * time.Minute).Format(layout)
}

func (s *station) addGrowingFiles() {
	s.addFolder("plain", "format = 'lines'")
	s.addFolder("gauges", `format = 'lines'
pattern = '^(?P<time>\d{14}) '
timezone = 'UTC'
names = [{ pattern = '^(?P<device>north|south)', kind = 'other' }]`)
	s.addFolder("logger", "format = 'toa5'\ntimezone = 'UTC'")
	s.addFolder("frames", "format = 'cma'")

	untimed := func(f *growingFile) string { return f.value("RAIN 0.%d") }
	tips := func(f *growingFile) string {
		f.minute += f.random.IntN(2) // a bucket may tip several times in a minute
		return f.clock("20060102150405") + f.value(" 0.%d")
	}
	table := func(f *growingFile) string {
		f.minute++
		return f.clock(`"2006-01-02 15:04:05"`) + f.value(",0,1013.%d")
	}
	frame := func(f *growingFile) string {
		f.minute++
		return string(rig.Frame("57001", f.minute))
	}
	s.addGrowingFile("plain/east.log", &growingFile{row: untimed})
	s.addGrowingFile("plain/west.log", &growingFile{row: untimed})
	s.addGrowingFile("gauges/north.csv", &growingFile{row: tips, timed: true})
	s.addGrowingFile("gauges/south.csv", &growingFile{row: tips, timed: true})
	s.addGrowingFile("logger/hill.dat", &growingFile{row: table, timed: true, header: toa5Header})
	s.addGrowingFile("logger/vale.dat", &growingFile{row: table, timed: true, header: toa5Header})
	s.addGrowingFile("frames/aws.txt", &growingFile{row: frame, timed: true})
}

func (s *station) addGrowingFile(name string, f *growingFile) {
	f.source, f.path = s.newSource(name, "centre"), s.daemon.Path("in/"+name)
	s.writers = append(s.writers, f.source)
	f.begin(f.newRows())
	usual := inTurn(f.random, f.grow, f.grow, f.growMisdated, f.cutRow, f.cutRow, f.touch, f.rotate, f.copyAndTruncate, f.remake, f.remakeAlike)
	afterCut := inTurn(f.random, f.finishRow, f.finishRow, f.abandonRow, func() { f.step("leave the row unfinished") })
	f.act = func() {
		if f.cut != "" {
			afterCut()
		} else {
			usual()
		}
	}
}

func (f *growingFile) write(text string) {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	rig.Must(f.station.t, err)
	_, err = file.WriteString(text)
	rig.Must(f.station.t, errors.Join(err, file.Close()))
}

func (f *growingFile) tally(row string) *tally {
	if f.header != "" {
		return f.of(f.header + row + "\r\n")
	}
	return f.of(row)
}

func (f *growingFile) newRows() (rows []string) {
	for range 1 + f.random.IntN(4) {
		rows = append(rows, f.row(f))
	}
	return rows
}

// enter counts rows as new readings, and returns their text.
func (f *growingFile) enter(rows ...string) string {
	for _, row := range rows {
		f.tally(row).written++
	}
	f.rows = append(f.rows, rows...)
	return strings.Join(rows, "\r\n") + "\r\n"
}

// doubt allows one copy of each row in the file.
func (f *growingFile) doubt() {
	for _, row := range f.rows {
		f.tally(row).doubted++
	}
}

func (f *growingFile) begin(rows []string) {
	f.step("begin the file with %q", rows)
	f.rows = nil
	f.write(f.header + f.enter(rows...))
}

// beginAnew starts the next file in a new minute, since an equal timed row in it would be the same reading.
func (f *growingFile) beginAnew() {
	f.minute++
	f.begin(f.newRows())
}

func (f *growingFile) grow() {
	rows := f.newRows()
	f.step("append %q", rows)
	f.write(f.enter(rows...))
}

func (f *growingFile) growMisdated() {
	f.grow()
	f.touch()
}

// touch changes only the mtime, which a gateway may take for a file that was written again.
func (f *growingFile) touch() {
	f.doubt()
	f.misdate(f.path)
}

func (f *growingFile) cutRow() {
	f.cut = f.row(f)
	f.cutAt = len(f.cut) - 1 - f.random.IntN(4)
	f.step("append %q with no line end", f.cut[:f.cutAt])
	f.write(f.cut[:f.cutAt])
}

func (f *growingFile) finishRow() {
	f.step("finish the row")
	f.write(f.enter(f.cut)[f.cutAt:])
	f.cut = ""
}

func (f *growingFile) abandonRow() {
	f.held[f.cut[:f.cutAt]]++
	f.cut = ""
	f.rename()
}

func (f *growingFile) rotatedPath() string {
	f.rotations++
	return fmt.Sprint(f.path, ".", f.rotations)
}

func (f *growingFile) rename() {
	to := f.rotatedPath()
	f.step("rename to %s", filepath.Base(to))
	rig.Must(f.station.t, os.Rename(f.path, to))
	f.beginAnew()
}

func (f *growingFile) rotate() {
	f.grow()
	f.rename()
}

// copyAndTruncate makes a copy that a gateway may take for a new file.
func (f *growingFile) copyAndTruncate() {
	f.grow()
	f.doubt()
	to := f.rotatedPath()
	f.step("copy to %s, and truncate", filepath.Base(to))
	content, err := os.ReadFile(f.path)
	rig.Must(f.station.t, errors.Join(err, os.WriteFile(to, content, 0o644), os.Truncate(f.path, 0)))
	f.beginAnew()
}

func (f *growingFile) remove() {
	f.step("delete")
	rig.Must(f.station.t, os.Remove(f.path))
}

func (f *growingFile) remake() {
	f.remove()
	f.beginAnew()
	f.touch()
}

// remakeAlike makes a file that begins as its predecessor did. Rows with no time are new readings.
// Timed ones are the same readings, fetched from the logger again.
func (f *growingFile) remakeAlike() {
	f.remove()
	if f.timed {
		f.step("write the same %d rows again", len(f.rows))
		f.doubt()
		f.write(f.header + strings.Join(f.rows, "\r\n") + "\r\n")
	} else {
		f.begin(f.rows)
	}
	if f.random.IntN(2) == 0 {
		f.grow()
	}
}

// addWholeFiles adds files that are corrected and put back, and files that come at two inputs whose sinks differ.
func (s *station) addWholeFiles() {
	s.addFolder("whole", "")
	s.addFolder("bench", "after = 'delete'")
	standard := func(minute int) string {
		return "Z_SURF_I_57494_" + rig.FirstFrame.Add(time.Duration(minute)*time.Minute).Format("20060102150405") + "_O_AWS_FTM.txt"
	}
	report := func(version int) string { return fmt.Sprintf("57494 RAIN 0.%d=\r\nNNNN\r\n", version) }

	for _, name := range []string{standard(0), "east.txt", "west.txt"} {
		f, version := s.newSource("whole/"+name, "centre"), 0
		change := func(to int) { version = to; f.put("whole/"+name, report(to), true) }
		f.put("whole/"+name, report(0), false)
		f.act = inTurn(f.random,
			func() { change(version ^ 1) },
			func() { change(version ^ 1) },
			func() { change((version + 1) % 4) },
			func() { f.of(f.current).doubted++; f.misdate(s.daemon.Path("in/whole/" + name)) },
		)
		s.writers = append(s.writers, f)
	}

	minute := 0
	both := func() {
		minute++
		s.newSource("whole/"+standard(minute), "centre").put("whole/"+standard(minute), report(0), minute > 1)
		s.newSource("bench/"+standard(minute), "lab").put("bench/"+standard(minute), report(0), minute > 1)
	}
	both()
	s.writers = append(s.writers, &source{account: &account{}, act: both})
}

// put makes a file appear whole, perhaps with a wrong mtime.
func (s *source) put(name, body string, mayMisdate bool) {
	s.step("write %q", body)
	s.of(body).written++
	s.current = body
	draft := s.station.daemon.WriteFile("next", []byte(body))
	if mayMisdate && s.random.IntN(2) == 0 {
		s.misdate(draft)
	}
	rig.Must(s.station.t, os.Rename(draft, s.station.daemon.Path("in/"+name)))
}
