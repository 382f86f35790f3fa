package remote

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"time"

	"stationgate/plugins"
	"stationgate/sinks/internal/naming"
)

// A file is one bulletin's way through a round.
type file struct {
	envelope *plugins.Envelope
	stream   stream
	body     []byte
	dir      string
	part     string   // its temporary path, or "" if it is written under its final one
	path     string   // its final path
	litter   []string // what must be removed unless it is renamed

	present   bool  // its path has this content already
	replace   bool  // its path has the first part of this content
	putOff    bool  // it goes again in the next round
	err       error // why it was refused
	delivered bool
}

// target returns the path that the file is written to.
func (f *file) target() string { return cmp.Or(f.part, f.path) }

// A round delivers some files together.
type round struct {
	Server
	files    []*file
	renaming renaming
}

func (s *sink) newRound(jobs []job) *round {
	r := &round{Server: s.server, renaming: s.renaming}
	parts := map[string]bool{}
	for _, j := range jobs {
		f := &file{envelope: j.Envelope, stream: j.stream(), body: j.Body, dir: s.url.folder.Of(j.Envelope)}
		// A bulletin has the same temporary name at every try, so what a try left is found without listing the folder.
		for id := j.Get(plugins.UUID); s.renaming < refused && (f.part == "" || parts[f.part]); id += "+" {
			sum := sha256.Sum256([]byte(id))
			f.part = path.Join(f.dir, fmt.Sprintf("%s%x%s", s.prefix, sum[:8], naming.PartSuffix))
		}
		r.files, parts[f.part] = append(r.files, f), true
	}
	return r
}

// run returns an error only if the connection broke. No file then counts as delivered.
func (r *round) run() error {
	for _, step := range []func() error{r.chooseNames, r.write, r.checkSizes, r.rename, r.removeParts, r.confirm} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// going returns the files that have yet to get their names. It puts off those behind one of their stream that cannot.
func (r *round) going() (files []*file) {
	stopped := map[stream]bool{}
	for _, f := range r.files {
		if stopped[f.stream] {
			f.putOff, f.err = true, nil
		}
		if f.putOff || f.err != nil {
			stopped[f.stream] = true
		} else if !f.present {
			files = append(files, f)
		}
	}
	return files
}

// write stores the files. It makes folders only once a file has been refused, since they are nearly always there.
func (r *round) write() error {
	write := func(_ int, f *file) error {
		f.err = r.Write(f.target(), f.body, f.replace)
		// A refusal with a Wait has come in mid-file, as on a full disk.
		if refusal := plugins.AsRefusal(f.err); refusal == nil && f.part != "" || refusal != nil && refusal.Wait > 0 {
			f.litter = append(f.litter, f.target())
		}
		return f.err
	}
	files := r.going()
	if r.renaming == untried && len(files) > 1 {
		for _, f := range files[1:] {
			f.putOff = true
		}
		files = r.going()
	}
	if err := Each(files, write); err != nil {
		return err
	}
	if r.renaming == refused && slices.ContainsFunc(files, func(f *file) bool { return f.err != nil }) {
		r.renaming = untried
	}
	files = slices.DeleteFunc(files, func(f *file) bool { return f.err == nil || plugins.AsRefusal(f.err).Wait > 0 })
	if err := r.MakeDirs(dirsOf(files)); err != nil {
		return err
	}
	return Each(files, func(i int, f *file) error {
		if refusal := plugins.AsRefusal(write(i, f)); refusal != nil && refusal.Wait == 0 {
			f.err = fmt.Errorf("%w; check the path in urls, and that this account may make that folder and write in it", f.err)
		}
		return f.err
	})
}

func dirsOf(files []*file) (dirs []string) {
	for _, f := range files {
		dirs = append(dirs, f.dir)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// checkSizes makes sure that each file arrived whole, and that nobody has taken its name meanwhile.
func (r *round) checkSizes() error {
	files := r.going()
	var paths []string
	for _, f := range files {
		if paths = append(paths, f.target()); f.part != "" && f.path != "" {
			paths = append(paths, f.path)
		}
	}
	sizes, err := r.Sizes(paths)
	if err != nil {
		return err
	}
	for _, f := range files {
		switch size := sizes[slices.Index(paths, f.target())]; {
		case size == Absent && f.part == "": // It has been collected already.
		case size == Absent:
			f.err = Busy(fmt.Errorf("the server took %s, but does not show it: have its collector skip names that start with a dot, "+
				"and let this account see its files; or set rename = false", f.part))
		case size != int64(len(f.body)):
			f.err = Busy(fmt.Errorf("the server has %d of the %d bytes of %s: is its disk full?", size, len(f.body), f.target()))
			f.litter = append(f.litter, f.target())
		case f.part != "" && f.path != "":
			f.putOff = sizes[slices.Index(paths, f.path)] != Absent
		}
	}
	return nil
}

// Busy marks a refusal that is not about one file's name, such as for a full disk. No bulletin is held for it.
func Busy(err error) error { return &plugins.Refusal{Err: err, Wait: 100 * time.Millisecond} }

func (r *round) rename() error {
	files := slices.DeleteFunc(r.going(), func(f *file) bool { return f.part == "" })
	moves := make([]Move, len(files))
	for i, f := range files {
		moves[i] = Move{f.part, f.path}
	}
	errs := r.Rename(moves)
	if err := Broken(errs...); err != nil {
		return err
	}
	for i, f := range files {
		if f.err = errs[i]; f.err == nil {
			r.renaming = works
			f.litter = slices.DeleteFunc(f.litter, func(path string) bool { return path == f.part })
		}
	}
	if i := slices.IndexFunc(files, func(f *file) bool { return f.err != nil }); i >= 0 && r.renaming == untried {
		isRefused, err := r.refusesRename(files[i])
		if isRefused {
			r.renaming, files[i].putOff, files[i].err = refused, true, nil
		}
		return err
	}
	return nil
}

// refusesRename reports whether the server keeps a temporary file from getting even another temporary name.
func (r *round) refusesRename(f *file) (bool, error) {
	other := alternative(f.part)
	err := r.Rename([]Move{{f.part, other}})[0]
	if plugins.AsRefusal(err) == nil {
		f.litter = append(f.litter, other)
		return false, err
	}
	sizes, err := r.Sizes([]string{f.part})
	return err == nil && sizes[0] != Absent, err
}

func (r *round) removeParts() error {
	var paths []string
	for _, f := range r.files {
		paths = append(paths, f.litter...)
	}
	slices.Sort(paths)
	return r.Remove(slices.Compact(paths))
}

// confirm counts the files that have their names as delivered, once those names are synced.
func (r *round) confirm() error {
	named := slices.DeleteFunc(slices.Clone(r.files), func(f *file) bool { return f.putOff || f.err != nil })
	if err := r.SyncDirs(dirsOf(named)); err != nil {
		return err
	}
	for _, f := range named {
		f.delivered = true
	}
	return nil
}
