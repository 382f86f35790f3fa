package serial

import (
	"strings"

	"stationgate/plugins/bulletin"
)

// firstNoiseAlarm is how many unreadable bytes raise the alarm on a line that has not yet given a bulletin.
const firstNoiseAlarm = 64

// arrived notes bytes before they are cut. Garbage must be judged as it comes: it may have no line end
// for hours, or be all NULs, which the formats pass over.
func (w *watch) arrived(p []byte) {
	w.recent = append(w.recent, p[:min(len(p), noiseAlarm-len(w.recent))]...)
}

// judge raises the alarm once enough garbage has come since the last bulletin. It is called after the bytes are cut.
func (w *watch) judge(f *framer) {
	if len(w.recent) < noiseAlarm && (w.proven || len(w.recent) < firstNoiseAlarm) {
		return
	}
	w.judgeRecent(f)
	w.recent = w.recent[:0]
}

func (w *watch) judgeRecent(f *framer) {
	start := f.waiting[:min(len(f.waiting), noiseAlarm)]
	class := f.preview(start).Class
	switch inFrame := len(start) > 0 && class == bulletin.Frame; {
	case w.junk == noiseAlarm:
	case !bulletin.Readable(w.recent) && (!inFrame || !w.config.mayBeBinary()):
		w.onlyNoise(w.recent)
	case len(start) == noiseAlarm && (class == bulletin.Noise || class == bulletin.Text && start[0] != '<'): // A reply may be long.
		w.onlyNoise(start)
	}
}

func (w *watch) onlyNoise(sample []byte) {
	w.junk, w.sample = noiseAlarm, append(w.sample[:0], sample[:min(len(sample), noiseShown)]...)
	w.alarmNoise()
}

// mayBeBinary reports whether a sound frame need not be text.
func (c *Config) mayBeBinary() bool {
	switch strings.ToLower(c.Format) {
	case bulletin.BUFR, bulletin.GTS, bulletin.Custom:
		return true
	case bulletin.Lines:
		return strings.EqualFold(c.Checksum, "ignore")
	}
	return false
}
