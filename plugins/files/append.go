package files

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// maxTrailing limits the noise after a file's last frame that is read again with each change. The
// position stays before that noise, since a writer may fill a file with padding and overwrite it later.
const maxTrailing = 1 << 20

func (r *reader) newCutter(file *source, content *io.SectionReader) (*bulletin.Cutter, error) {
	return r.NewCutter(bulletin.Source{Name: unpackedName(file.info.Name()), Time: file.info.ModTime(), Limit: int(r.MaxSize), Content: content})
}

// pass is one reading of a file, from its position to its end.
type pass struct {
	*reader
	record
	rel    string
	file   *source
	had    record       // of the file that this one continues, if any
	copied hashedPrefix // timed rows up to here were sent from the file that this one is a copy of
	slots  slots
	cutter *bulletin.Cutter

	archiveKey string // An archive's record is stored here too, to be found after renumbering.

	read       hashedPrefix // up to the end of the last piece
	noise      int          // bytes since Sent
	endedAtRow bool         // a frame ends just where the file ended before
	err        error
}

// readGrowing adds to the batch those bulletins of a growing file that have not been sent.
func (r *reader) readGrowing(ctx context.Context, f *waiting, file *source, own record) (wait time.Duration, err error) {
	p := r.newPass(f.rel, file)
	if wait, err := p.findPosition(f, own); err != nil || wait > 0 {
		return wait, err
	}
	return p.readOn(ctx, f, own)
}

func (r *reader) newPass(rel string, file *source) *pass {
	return &pass{reader: r, rel: rel, file: file, slots: slots{r, rel, map[int64][]slotRow{}, map[int64]bool{}}}
}

// readOn reads from the position that has been found.
func (p *pass) readOn(ctx context.Context, f *waiting, own record) (wait time.Duration, err error) {
	r, file, events := p.reader, p.file, f.events
	if same, err := r.extendsTo(file, p.Sent, p.Tail); err != nil {
		return 0, r.unreadable(f.rel, err)
	} else if !same {
		p.Tail = hashedPrefix{}
	}
	r.updateRecord(&p.record, f, file.version)
	p.Stamp, p.All, p.read, f.unsent = unread, hashedPrefix{}, p.Sent, nil
	if p.cutter, err = r.newCutter(file, io.NewSectionReader(file, 0, file.Size)); err == nil {
		err = p.cutter.Resume(p.Sent.End, p.state)
	}
	if err != nil {
		return 0, err
	}
	confirmed, shrank, readErr := p.feed(ctx)
	if p.err != nil || ctx.Err() != nil {
		return 0, cmp.Or(p.err, ctx.Err())
	}
	if p.state = p.cutter.State(); !confirmed { // The next pass finds the position afresh.
		p.record, f.events = own, events
		p.Stamp = unread
	}
	switch {
	case readErr != nil:
		err = r.unreadable(f.rel, readErr)
	case shrank || !confirmed:
		wait = settle
	default:
		if wait, err = p.finish(f); wait == 0 && err == nil {
			if f.unverified.IsZero() {
				p.Stamp = f.stamp
			} else {
				wait = verifyWithin(file.Size)
			}
		}
	}
	if p.Revision != own.Revision && p.From != 0 && p.err == nil {
		p.err = r.forgetSlots(f.rel, func(page int64) bool { return page >= p.From>>pageBits-keptPages })
	}
	p.save()
	return wait, cmp.Or(p.err, err)
}

// feed gives the cutter the rest of the file. A writer may have refilled the file since its position was found,
// so feed confirms that the rows which it passes over as sent are still the same bytes.
func (p *pass) feed(ctx context.Context) (confirmed, shrank bool, err error) {
	expected, found := longer(p.Sent, longer(p.copied, p.Tail)), p.Sent
	emit := func(piece bulletin.Piece) { p.advance(ctx, &piece) }
	err = p.chunks(p.file, p.Sent.End, p.file.Size, func(chunk []byte) bool {
		if shrank = p.file.shrank(); shrank {
			return false
		}
		found = found.with(chunk[:min(int64(len(chunk)), expected.End-found.End)])
		if found.End == expected.End && found != expected {
			return false
		}
		p.cutter.Feed(chunk, emit)
		return p.err == nil && ctx.Err() == nil
	})
	return found == expected, shrank, err
}

// advance advances the position over one piece from the cutter, and sends the piece if it is a frame.
func (p *pass) advance(ctx context.Context, piece *bulletin.Piece) {
	before := p.read
	p.read = hashedPrefix{piece.End, checksum(before.Sum, piece.Raw)}
	switch piece.Class {
	case bulletin.Filler:
		return
	case bulletin.Text, bulletin.Noise:
		if p.noise += len(piece.Raw); p.noise < maxTrailing || p.Head.End == 0 {
			return
		}
	case bulletin.Frame:
		if p.Head.End == 0 {
			p.Head = p.read
		}
		p.endedAtRow = p.endedAtRow || piece.End == p.had.Size
		p.send(piece)
	}
	if p.Last, p.Sent = before, p.read; p.noise > 0 {
		p.env.Count(plugins.CountNoise, p.noise)
		p.noise = 0
	}
	if p.batch.full() && p.err == nil {
		p.state = p.cutter.State()
		p.save()
		p.err = p.commit(ctx)
	}
}

// heldFrame names a bad frame, so that it is not held again each time its file is rewritten in place.
type heldFrame struct {
	rel string
	hashedPrefix
}

func (p *pass) send(piece *bulletin.Piece) {
	b := &piece.Bulletin
	timed := !b.Observed.IsZero() && b.Fault == ""
	if at := b.Observed.Unix(); timed {
		p.From, p.To = min(cmp.Or(p.From, at), at), max(p.To, at)
	}
	if !p.isVaried() {
		p.Variety |= 1 << (checksum(0, piece.Raw) % 64)
	}
	finished := piece.End == p.Tail.End && p.is(tailHeld) && b.Fault == "" // The row was held, and now has its line end.
	if piece.End <= p.Tail.End && !finished || piece.End <= p.copied.End && timed || timed && !p.revise(b) {
		return
	}
	if piece.Bulletin.Fault != "" {
		key := heldFrame{p.rel, hashedPrefix{piece.End, checksum(0, piece.Bulletin.Body)}}
		if _, again := p.held[key]; again {
			return
		}
		if len(p.held) >= batchItems {
			clear(p.held)
		}
		p.held[key] = struct{}{}
	}
	piece.Bulletin.Path = p.rel
	p.batch.add(piece.Bulletin)
}

// revise marks a timed row, so that the gateway does not take it for a repeat of an equal, earlier one.
// It returns false if the file was rewritten and this row did not change.
func (p *pass) revise(b *plugins.Bulletin) bool {
	if p.Revision != 0 {
		knownSlot, knownRow, err := p.slots.enter(b, &p.record)
		if p.err = cmp.Or(p.err, err); knownRow {
			return false
		} else if knownSlot {
			addRevision(b, p.Revision)
		}
	}
	if !b.NamesSource {
		addRevision(b, p.Generation)
	}
	return true
}

func addRevision(b *plugins.Bulletin, revision int64) {
	if revision != 0 {
		b.Product += "@" + strconv.FormatInt(revision, 36)
	}
}

// finish deals with what follows the last line end or end marker. It is sent once it is plainly
// whole or has stopped growing, but the position stays before it, in case it grows after all.
func (p *pass) finish(f *waiting) (wait time.Duration, err error) {
	var frames []bulletin.Piece
	var tail hashedPrefix
	p.learnFromGrowth()
	p.set(endedLine, endsInLineEnd(p.file.before(p.Size, 1)))
	p.cutter.Finish(func(piece bulletin.Piece) {
		p.read = hashedPrefix{piece.End, checksum(p.read.Sum, piece.Raw)}
		if piece.Class == bulletin.Frame && piece.End > p.Tail.End {
			piece.Bulletin.Body = bytes.Clone(piece.Bulletin.Body)
			if piece.Bulletin.Fault == "" && p.isUnfinished(&piece) {
				piece.Bulletin.Fault = "cut off: the file stopped growing before the end of this row; it is sent if it is finished"
			}
			frames, tail, wait = append(frames, piece), p.read, max(wait, p.waitForTail(&piece))
		} else if piece.Class == bulletin.Text || piece.Class == bulletin.Noise {
			p.noise += len(piece.Raw)
		}
	})
	p.All = p.read
	noFrames := len(frames) == 0 && p.Head.End == 0 && p.Tail.End == 0 && p.noise > 0
	if noFrames {
		wait = p.Quiet.Std()
	}
	if !p.unchangedFor(f, wait) {
		if len(frames) > 0 {
			f.unsent, f.unsentAt = &frames[len(frames)-1].Bulletin, f.since
		}
		return wait, nil
	}
	if noFrames {
		return 0, &fileError{alarm: noBulletin, problem: fmt.Sprintf("%q holds no bulletin of the format %s", p.full(p.rel), p.Format), permanent: true}
	}
	for i := range frames {
		p.send(&frames[i])
	}
	if len(frames) > 0 {
		p.Tail = tail
		p.set(tailHeld, frames[len(frames)-1].Bulletin.Fault != "")
	}
	p.slots.dropReplaced(p.Revision)
	return 0, nil
}

func (p *pass) save() {
	p.slots.save()
	value := p.encode()
	if p.batch.put(fileKey(p.rel), value); p.Head.End > 0 {
		p.batch.put(headKey(p.Head, p.rel), value)
	}
	if p.archiveKey != "" {
		p.batch.put(p.archiveKey, value)
	}
	p.index.set(p.rel, p.Stamp)
}
