package files

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"stationgate/plugins/bulletin"
)

// A last row without a line end may be complete, or its writer may have broken off. This file decides which.

func endsInLineEnd(p []byte) bool {
	return bytes.HasSuffix(p, []byte("\n")) || bytes.HasSuffix(p, []byte("\r"))
}

// learnFromGrowth notes what the file's growth since the last pass shows of its writer.
func (p *pass) learnFromGrowth() {
	switch had := &p.had; {
	case had.Size == 0 || p.Size <= had.Size:
	case p.endedAtRow && !had.is(endedLine):
		p.Facts |= grew | startsRows
	case !had.is(endedLine) && time.Duration(p.Ctime-had.Ctime).Abs() < settle:
		// A finished file grows like this while it is copied in.
	case p.Head.End == 0 && had.is(neverEnds):
		// One value has been overwritten with a longer one.
	default:
		p.Facts |= grew | endsRows
	}
}

// isUnfinished reports whether the evidence says that more of a last row was to come.
func (p *pass) isUnfinished(piece *bulletin.Piece) bool {
	switch {
	case !piece.Unended || endsInLineEnd(piece.Raw) || strings.EqualFold(p.Format, bulletin.GTS) && bytes.HasSuffix(piece.Raw, []byte("=")):
		return false
	case p.is(endsRows):
		return true
	case p.is(startsRows | neverEnds):
		return false
	case p.Head.End > 0 && p.Revision == 0 && p.Birth != 0 && time.Duration(min(p.Mtime, p.Ctime)-p.Birth) > max(p.Quiet.Std(), time.Second):
		return true // It grew while the gateway was stopped.
	}
	return stopsInNumber(piece.Raw, p.file.before(p.Sent.End, 32))
}

var lastNumber = regexp.MustCompile(`(\d*)(\.?)(\d*)\s*$`)

// stopsInNumber reports whether a row stops short of the decimals that the row before it ends in.
func stopsInNumber(row, previous []byte) bool {
	const whole, point, decimals = 1, 2, 3
	now, before := lastNumber.FindSubmatch(row[max(0, len(row)-32):]), lastNumber.FindSubmatch(previous)
	switch {
	case len(before[whole]) == 0 || len(before[decimals]) == 0 || len(now[decimals]) > 0:
		return false
	case len(now[whole]) == 0:
		return strings.IndexByte(",;-", row[len(row)-1]) >= 0
	}
	return len(now[point]) > 0 || len(now[whole]) < len(before[whole])
}

func (p *pass) waitForTail(piece *bulletin.Piece) time.Duration {
	switch writesLineEnds := p.Head.End > 0 || strings.EqualFold(p.Format, bulletin.TOA5); {
	case piece.Bulletin.Fault != "" || piece.Unended && writesLineEnds && !p.is(neverEnds):
		return p.patience()
	case piece.Unended:
		return p.Quiet.Std()
	}
	return settle
}

// holdUnsent holds the last row of a file that was deleted or replaced while that row waited for its end.
// A row that had stood for only a moment was part of a write in progress.
func (r *reader) holdUnsent(f *waiting) {
	if b := f.unsent; b != nil && r.now.Sub(f.unsentAt) >= time.Second {
		b.Path, b.Fault = f.rel, "cut off: the file was removed or replaced before the end of this row was written"
		r.batch.add(*b)
	}
	f.unsent = nil
}
