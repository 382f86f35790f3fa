package probe

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/line"
)

// strayBytes is how many bytes a change of speed or direction may give by itself.
const strayBytes = 7

// listen looks for a device that sends by itself, at one setting after another for as long as it does.
// It reports the line as busy if that talks at every setting, and is never understood.
func (s *search) listen(settings []line.Options, patience time.Duration) (found *Finding, busy bool) {
	if s.err == nil {
		s.Say(fmt.Sprintf("Listening to %s for %v.", s.Device, patience))
	}
	for i, o := range settings {
		if s.tune(o); i > 0 && s.err == nil {
			s.Say("That was not understood. Listening" + s.at() + ".")
		}
		heard, joinedLate := s.overhear(patience)
		if format, frames := recognise(heard); format != "" {
			return s.sendsByItself(format, frames), true
		}
		if hasModbusRequest(heard) && s.err == nil {
			s.err = fmt.Errorf("a Modbus master is already polling on this line%s, and a line can have only one; nothing was written", s.at())
		}
		if lines := wholeLines(heard, joinedLate); len(lines) > 0 {
			return s.found("serial", "lines of text that come unasked", "format", bulletin.Lines).
				note("Such as %s.", line.Sample(lines[0])).note("If a line carries its time, add pattern and time_layout."), true
		}
		// The end of a frame shows nothing, but it is text only at the right speed.
		if len(heard) <= strayBytes || s.err != nil || joinedLate && hasLine(heard) {
			return nil, false
		}
		s.remember(heard)
	}
	return nil, true
}

// overhear collects bytes until they hold a frame, are plainly garbage, or patience has passed.
func (s *search) overhear(patience time.Duration) (heard []byte, joinedLate bool) {
	heard = s.receive(nil, burstGap, time.Second)
	joinedLate = len(heard) > 0
	for end := time.Now().Add(patience); len(heard) < longestAnswer && s.err == nil; {
		binary := bytes.Contains(heard, []byte("BUFR"))
		if format, _ := recognise(heard); format != "" || len(heard) > strayBytes && !bulletin.Readable(heard) && !binary {
			break
		}
		// A frame that is under way may finish after patience has passed.
		more := s.receive(nil, max(time.Until(end), burstGap), time.Second)
		if heard = append(heard, more...); len(more) == 0 || time.Since(end) > longestAnswerTime || time.Now().After(end) && len(wholeLines(heard, true)) > 1 {
			break
		}
	}
	return heard, joinedLate
}

func (s *search) sendsByItself(format string, frames []plugins.Bulletin) *Finding {
	if format == bulletin.CMA {
		return s.pushingCMA(frames)
	}
	f := s.ifUnasked(format, frames)
	if format == bulletin.TOA5 {
		f.note(`Add timezone: the zone of the logger's clock, such as "UTC" or "+02:00".`)
	}
	return f
}

// describe adds a sample of the frames, and says if that would be held or its time is far from now.
func (f *Finding) describe(frames []plugins.Bulletin) *Finding {
	b := frames[max(0, slices.IndexFunc(frames, isSound))]
	f.note("Such as %s.", line.Sample(b.Body))
	if b.Fault != "" {
		f.note("That would be held: %s.", b.Fault)
	}
	if off := time.Since(b.Observed); b.Interval > 0 && (off < -10*time.Minute || off > b.Interval+10*time.Minute) {
		f.note("Its time reads as %s UTC: check timezone, and the clocks of the device and this PC.", b.Observed.UTC().Format(time.DateTime))
	}
	return f
}

func isSound(b plugins.Bulletin) bool { return b.Fault == "" }

// recognise returns the format of which heard holds a frame, if any, and those frames.
func recognise(heard []byte) (format string, frames []plugins.Bulletin) {
	// A GTS bulletin may wrap BUFR, and comes before it in the list.
	for _, format := range bulletin.Formats() {
		if frames := cut(format, heard); len(frames) > 0 {
			return format, frames
		}
	}
	return "", nil
}

// cut returns the frames in heard that prove it to be of a format: sound ones, and CMA frames that are whole
// but for their checksum. The formats that take any line prove nothing.
func cut(format string, heard []byte) (frames []plugins.Bulletin) {
	settings := bulletin.Settings{Format: format}
	if format == bulletin.TOA5 {
		settings.Timezone = "UTC"
	}
	cutter, err := settings.NewCutter(bulletin.Source{})
	if err != nil || format == bulletin.Lines {
		return nil
	}
	keep := func(p bulletin.Piece) {
		b := p.Bulletin
		whole := format == bulletin.CMA && !b.Observed.IsZero() && bytes.HasSuffix(b.Body, []byte(",ED")) && bytes.IndexByte(b.Body, 0) < 0
		if p.Class == bulletin.Frame && (isSound(b) || whole) {
			b.Body = bytes.Clone(b.Body)
			frames = append(frames, b)
		}
	}
	cutter.Feed(heard, keep)
	cutter.Flush(keep)
	return frames
}

// wholeLines returns the lines of text in heard, or none if much of it is not text. With joinedLate, the
// first is left out.
func wholeLines(heard []byte, joinedLate bool) (lines [][]byte) {
	if !bulletin.Readable(heard) {
		return nil
	}
	for i, text := range regexp.MustCompile(`[^\r\n]*[\r\n]`).FindAll(heard, -1) {
		text = bytes.TrimSpace(text)
		if len(text) > 0 && (i > 0 || !joinedLate) && bytes.IndexByte(text, 0) < 0 && bulletin.Readable(text) {
			lines = append(lines, text)
		}
	}
	// At a wrong speed or framing a few lines look like text by chance, but a NUL then marks many a byte.
	if nuls := bytes.Count(bytes.Trim(heard, "\x00"), []byte{0}); nuls > len(lines) {
		return nil
	}
	return lines
}

func hasLine(heard []byte) bool { return len(wholeLines(heard, false)) > 0 }
