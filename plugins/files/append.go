package files

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

// mostTrailing is how much noise after a file's last frame is read again with each change. The
// position stays before it, since a file that is laid out in advance is filled in just there.
const mostTrailing = 1 << 20

func (r *reader) newCutter(info fs.FileInfo) (*bulletin.Cutter, error) {
	return r.NewCutter(bulletin.Source{Name: info.Name(), Time: info.ModTime(), Limit: int(r.MaxSize)})
}

// follow cuts out of a file the bulletins that have not been sent.
func (r *reader) follow(ctx context.Context, f *waiting, file *os.File, info fs.FileInfo) (wait time.Duration, err error) {
	rec, ready, err := r.position(f, file, info)
	if err != nil || !ready {
		return settle, err
	}
	if same, err := r.leads(file, rec.Sent, rec.Tail); err != nil {
		return 0, r.unreadable(f.rel, err)
	} else if !same {
		rec.Tail = span{}
	}
	rec.Stamp, rec.Home, rec.Size, rec.Mtime = unread, r.home.Load(), info.Size(), info.ModTime().UnixNano()
	cutter, err := r.newCutter(info)
	if err == nil {
		err = cutter.Resume(rec.Sent.End, rec.state)
	}
	if err != nil {
		return 0, err
	}
	p := &pass{reader: r, rel: f.rel, record: rec, cutter: cutter, read: rec.Sent}
	emit := func(piece bulletin.Piece) { p.piece(ctx, &piece) }
	readErr := r.chunks(file, rec.Sent.End, info.Size(), func(chunk []byte) bool {
		cutter.Feed(chunk, emit)
		return p.err == nil && ctx.Err() == nil
	})
	if p.err != nil || ctx.Err() != nil {
		return 0, cmp.Or(p.err, ctx.Err())
	}
	p.state = cutter.State()
	if readErr != nil {
		err = r.unreadable(f.rel, readErr)
	} else if wait, err = p.finish(f); wait == 0 && err == nil {
		p.Stamp = f.stamp
	}
	p.save()
	return wait, err
}

// position finds out how much of a file has been sent, under this name or another. While a
// rotation or a rewrite may be half done, it is not ready to say.
func (r *reader) position(f *waiting, file *os.File, info fs.FileInfo) (rec record, ready bool, err error) {
	own, err := r.recordOf(f.rel)
	if err != nil {
		return rec, false, err
	}
	if own.Sent.End > 0 {
		if same, err := r.continues(file, info.Size(), own, false); err != nil {
			return rec, false, r.unreadable(f.rel, err)
		} else if same {
			return own, true, nil
		}
	}
	head, err := r.fingerprint(file, info)
	if err != nil {
		return rec, false, r.unreadable(f.rel, err)
	}
	var donors []donor
	if head.End > 0 {
		if donors, err = r.donors(f.rel, head); err != nil {
			return rec, false, err
		}
	}
	if rec, err = r.inherit(f.rel, file, info, donors); err != nil {
		return rec, false, r.unreadable(f.rel, err)
	}
	if doubt := rec.Sent.End == 0 && (own.Sent.End > 0 || len(donors) > 0); doubt && !r.still(f, settle) && r.now.Sub(f.noticed) < r.Quiet.Std() {
		return rec, false, nil
	}
	if rec.Former = own.Former; own.Head.End > 0 {
		// What stood here may yet turn up under another name.
		if own.Former != own.Head {
			r.batch.put(formerKey(own.Former, f.rel), nil)
		}
		if rec.Former = own.Head; own.Head != head {
			r.batch.put(headKey(own.Head, f.rel), nil)
		}
		r.batch.put(formerKey(own.Head, f.rel), own.encode())
	} else if rec.Sent.End == 0 {
		rec.Tail = own.Tail
	}
	return rec, true, nil
}

// pass is one reading of a file, from its position to its end.
type pass struct {
	*reader
	record
	rel    string
	cutter *bulletin.Cutter
	read   span // up to the end of the last piece
	noise  int  // bytes since Sent
	err    error
}

func (p *pass) piece(ctx context.Context, piece *bulletin.Piece) {
	before := p.read
	p.read = span{piece.End, checksum(before.Sum, piece.Raw)}
	switch piece.Class {
	case bulletin.Filler:
		return
	case bulletin.Text, bulletin.Noise:
		if p.noise += len(piece.Raw); p.noise < mostTrailing || p.Head.End == 0 {
			return
		}
	case bulletin.Frame:
		if p.Head.End == 0 {
			p.Head = p.read
		}
		p.send(piece)
	}
	if p.Last, p.Sent = before, p.read; p.noise > 0 {
		p.env.Count(plugins.CountNoise, p.noise)
		p.noise = 0
	}
	if p.batch.full() && p.err == nil {
		p.state = p.cutter.State()
		p.save()
		p.err = p.handOver(ctx)
	}
}

// heldFrame names a bad frame, so that it is not held again each time its file is rewritten in place.
type heldFrame struct {
	rel string
	span
}

func (p *pass) send(piece *bulletin.Piece) {
	if piece.End <= p.Tail.End {
		return
	}
	if piece.Bulletin.Fault != "" {
		key := heldFrame{p.rel, span{piece.End, checksum(0, piece.Bulletin.Body)}}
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

// finish deals with what follows the last line end or end marker. It is sent once it is plainly
// whole or has stopped growing, but the position stays before it, in case it grows after all.
func (p *pass) finish(f *waiting) (wait time.Duration, err error) {
	var frames []bulletin.Piece
	var tail span
	p.cutter.Finish(func(piece bulletin.Piece) {
		p.read = span{piece.End, checksum(p.read.Sum, piece.Raw)}
		if piece.Class == bulletin.Frame && piece.End > p.Tail.End {
			piece.Bulletin.Body = bytes.Clone(piece.Bulletin.Body)
			frames, tail, wait = append(frames, piece), p.read, max(wait, p.waitForTail(piece))
		} else if piece.Class == bulletin.Text || piece.Class == bulletin.Noise {
			p.noise += len(piece.Raw)
		}
	})
	barren := len(frames) == 0 && p.Head.End == 0 && p.Tail.End == 0 && p.noise > 0
	if barren {
		wait = p.Quiet.Std()
	}
	if !p.still(f, wait) {
		return wait, nil
	}
	if barren {
		return 0, &trouble{alarm: noBulletin, problem: fmt.Sprintf("%q holds no bulletin of the format %s", p.full(p.rel), p.Format), lasting: true}
	}
	for i := range frames {
		p.send(&frames[i])
	}
	if len(frames) > 0 {
		p.Tail = tail
	}
	return 0, nil
}

func (p *pass) waitForTail(piece bulletin.Piece) time.Duration {
	switch writesLineEnds := p.Head.End > 0 || strings.EqualFold(p.Format, bulletin.TOA5); {
	case piece.Bulletin.Fault != "" || piece.Unended && writesLineEnds:
		return p.patience()
	case piece.Unended:
		return p.Quiet.Std()
	}
	return settle
}

func (p *pass) save() {
	value := p.encode()
	if p.batch.put(fileKey(p.rel), value); p.Head.End > 0 {
		p.batch.put(headKey(p.Head, p.rel), value)
	}
	p.index.set(p.rel, p.Stamp)
}
