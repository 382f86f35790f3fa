package files

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// findPosition finds out how much of a file has been sent, under this name or another. While a
// rotation or a rewrite may be half done, it returns how long the file must stay unchanged first.
func (p *pass) findPosition(f *waiting, own record) (wait time.Duration, err error) {
	if own.is(ignored) {
		return 0, p.skipIgnored(&own)
	}
	replaced, seen := p.replaced(&own, p.file), own.Sent.End > 0 || own.Tail.End > 0
	if p.file.Size < own.Sent.End || p.file.Size < own.Tail.End && !own.is(tailHeld) {
		f.events |= truncated
	}
	same, err := p.stillStarts(f, &own, replaced)
	if err != nil {
		return 0, p.unreadable(f.rel, err)
	}
	restart := seen && (replaced || f.events&truncated != 0 || same && p.mayBeRefilled(f, &own))
	if same && !restart && seen && p.hasNothingNew(&own) {
		// A write sets the mtime before the size, and a slow card can stall it in between.
		var final bool
		if restart, final = p.overwritten(&own, f, p.file); !final && p.mustWait(f, settle) {
			return settle, nil
		} else if restart && own.is(grew) && p.mustWait(f, time.Second) {
			return time.Second, nil
		}
	}
	if same && seen && (!restart || p.file.Size > own.Size && own.isVaried()) {
		if p.record, p.had = own, own; own.Ctime != p.file.Ctime {
			p.set(refilled|madeAnew, false)
		}
		return 0, nil
	}
	wait, err = p.positionNewFile(f, own, same)
	p.set(refilled, restart && !replaced)
	p.set(madeAnew, restart && replaced)
	return wait, err
}

// mustWait reports whether to wait for a writer to finish. The wait ends after quiet, even if the writer goes on.
func (p *pass) mustWait(f *waiting, d time.Duration) bool {
	return !p.unchangedFor(f, d) && p.now.Sub(f.noticed) < max(p.Quiet.Std(), d)
}

// stillStarts reports whether the file starts with all that was sent of it. A large one that has
// grown is checked at both ends at once, and in full only now and then.
func (p *pass) stillStarts(f *waiting, own *record, replaced bool) (bool, error) {
	if f.unverified.IsZero() {
		f.unverified = p.now
	}
	thorough := replaced || own.Sent.End <= verifyPerMinute || p.file.Size == own.Size && p.file.Ctime != own.Ctime ||
		p.now.Sub(f.unverified) >= verifyWithin(own.Sent.End)
	if thorough {
		f.unverified = time.Time{}
	}
	same, err := p.continues(p.file, own, thorough)
	if same && own.Tail.End > own.Sent.End && !own.is(tailHeld) {
		return p.extendsTo(p.file, own.Sent, own.Tail)
	}
	return same, err
}

// hasNothingNew reports whether the file has, after what was sent, just what it had before.
func (p *pass) hasNothingNew(own *record) bool {
	if own.Ctime == 0 {
		return p.file.Size == own.Size && own.Size-max(own.Sent.End, own.Tail.End) <= int64(len("\r\n"))
	}
	if p.file.Size != own.All.End {
		return false
	}
	same, _ := p.extendsTo(p.file, own.Sent, own.All) // Reading the file will report the error.
	return same
}

// skipIgnored passes over the rows that a file had when ignore_older left it out.
func (p *pass) skipIgnored(own *record) (err error) {
	switch {
	case !p.isOld(own.Mtime) || p.file.Size <= own.Size || own.All != p.endOf(p.rel, own.Size):
		return nil
	case p.replaced(own, p.file):
		p.copied, err = p.extend(p.file, hashedPrefix{}, own.Size)
		return p.unreadable(p.rel, err)
	}
	p.had = *own
	p.Tail, err = p.extend(p.file, hashedPrefix{}, own.Size)
	return p.unreadable(p.rel, err)
}

// positionNewFile finds the position in a file that has replaced the one in its path's record, or has no record.
func (p *pass) positionNewFile(f *waiting, own record, same bool) (wait time.Duration, err error) {
	head, first, err := p.fingerprint(p.file)
	if err != nil {
		return 0, p.unreadable(f.rel, err)
	}
	var origins []pathRecord
	if head.End > 0 {
		if origins, err = p.origins(f.rel, head); err != nil {
			return 0, err
		}
	}
	if p.record, err = p.originalRecord(f.rel, p.file, origins); err != nil {
		return 0, p.unreadable(f.rel, err)
	}
	seen := own.Sent.End > 0 || own.Tail.End > 0
	if p.Sent.End == 0 && (seen && !same || !seen && len(origins) > 0) && p.mustWait(f, settle) {
		return settle, nil
	}
	if p.Revision = own.Revision; seen && !same {
		p.Revision = nextRevision(own.Revision, p.file.version)
	}
	switch {
	case p.Sent.End > 0:
		p.had = p.record
	case !seen:
		// Nothing has been sent from this path since the record was last started anew.
		p.Facts, p.Generation, p.From, p.To = own.Facts, own.Generation, own.From, own.To
		if p.had = own; own.To != 0 && head.End > 0 {
			p.startGeneration(&own, first, false)
		}
	default:
		p.set(endsRows, own.is(endsRows) && own.Head.End > 0)
		p.set(neverEnds, own.Ctime != 0 && !own.is(endedLine|endsRows))
		if p.Generation = own.Generation; first == 0 && head.End == 0 && p.file.Size == 0 {
			p.From, p.To = own.From, own.To // to be compared with the first row, when that comes
		}
		if rotated := p.startGeneration(&own, first, same); same && !rotated {
			p.had, p.copied = own, own.Sent
			if !own.is(tailHeld) {
				p.copied = longer(own.Sent, own.Tail)
			}
		}
	}
	if !same || p.replaced(&own, p.file) {
		p.holdUnsent(f)
	}
	f.unverified = time.Time{}
	if p.Former = own.Former; own.Head.End > 0 {
		// What stood here may yet turn up under another name.
		if own.Former != own.Head {
			p.batch.put(formerKey(own.Former, f.rel), nil)
		}
		if p.Former = own.Head; own.Head != head {
			p.batch.put(headKey(own.Head, f.rel), nil)
		}
		p.batch.put(formerKey(own.Head, f.rel), own.encode())
	}
	return 0, nil
}

// startGeneration starts a new generation if the file's rows come after those of the file that it replaced. A row
// that both files have is then two readings. If the file is a copy or a rolling window, it is one reading.
func (p *pass) startGeneration(own *record, first int64, same bool) (follows bool) {
	switch spansTime := own.From < own.To; {
	case own.To == 0 && own.Ctime != 0, first > own.To && own.To != 0:
	case spansTime && (same || own.From < first && first < own.To):
	default:
		follows = spansTime && first == own.To || own.Head.End > 0 && p.wasRotated(own)
	}
	if follows {
		p.Generation = nextRevision(own.Generation, p.file.version)
	}
	if first != 0 {
		p.From, p.To = 0, 0
	}
	return follows
}

// wasRotated reports whether what stood at this path now stands beside it, under a similar name.
func (p *pass) wasRotated(own *record) bool {
	found, err := p.hasSibling(own, func(_ string, info fs.FileInfo) bool { return system(info).Ctim.Nano() >= own.Ctime })
	return found || err != nil // in doubt, a row is sent
}

// slowestTruncation is how long after its copy a file may be truncated, on a busy disk.
const slowestTruncation = 5 * time.Second

var backupSuffix = regexp.MustCompile(`(?i)\.(bak|backup)$`)

// mayBeRefilled reports whether a file may have been copied, truncated and filled with equal readings
// since it was last read. Only the copy shows that, because the file looks as if it had grown.
func (p *pass) mayBeRefilled(f *waiting, own *record) bool {
	if own.Head.End == 0 || own.isDistinctive() || own.Stamp == f.stamp {
		return false
	}
	found, _ := p.hasSibling(own, func(rel string, info fs.FileInfo) bool { // the scanner reports a folder that cannot be listed
		copiedAt, readAt := copyTime(info, own), cmp.Or(own.Ctime, own.Mtime)
		if !isNamedAfter(rel, p.rel) || copiedAt < readAt || copiedAt > p.file.Ctime {
			return false
		}
		if read, _ := p.index.see(rel); read != stampOf(info) || p.copies[p.rel] == rel {
			return true // The copy is new.
		}
		// A reader that lags sees a truncation and a refill as one write, so an old copy is in doubt too, unless it is named as a backup.
		isBackup := backupSuffix.MatchString(unpackedName(rel)) && f.events&written != 0 && time.Duration(p.file.Ctime-copiedAt) > slowestTruncation
		// The clock of files is coarse, so a copy with the very time of what was last read may have come after it.
		return !isBackup && (copiedAt > readAt || !p.wasAllowedFor(own, rel, info))
	})
	return found
}

// wasAllowedFor reports whether a sibling comes from the rotation that made the last reading start from the beginning.
func (p *pass) wasAllowedFor(own *record, rel string, info fs.FileInfo) bool {
	if own.is(madeAnew) {
		born := versionOf(unix.AT_FDCWD, p.full(rel), info).Birth
		return born != 0 && born < own.Birth // A copy of the new file would be younger.
	}
	return own.is(refilled)
}

// hasSibling reports whether a file beside this one has a similar name, fits, and starts with what a record says was sent.
func (p *pass) hasSibling(own *record, fits func(rel string, info fs.FileInfo) bool) (bool, error) {
	folder, name := path.Split(p.rel)
	dir, err := os.OpenFile(p.full(folder), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	for stem := strings.TrimSuffix(name, path.Ext(name)); err == nil; {
		var names []string
		p.watchdog.arm()
		names, err = dir.Readdirnames(256)
		for _, other := range names {
			if other == name || !strings.HasPrefix(other, stem) || strings.HasSuffix(other, "~") {
				continue
			}
			if info, err := os.Lstat(p.full(folder + other)); err == nil && info.Mode().IsRegular() &&
				fits(folder+other, info) && p.startsWithSent(folder+other, own) {
				return true, nil
			}
		}
	}
	return false, nil
}
