package remote

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"stationgate/plugins"
	"stationgate/sinks/internal/naming"
)

// shortestHalf is less than one packet holds. A broken connection leaves no shorter piece of a file, so one that
// is shorter is a bulletin of its own, such as the reading "1.5" before "1.55".
const shortestHalf = 512

// errUnknown says that the server must be asked before a name can be chosen.
var errUnknown = errors.New("not yet known")

// A survey is what the server has said about some paths, and what it has yet to be asked.
type survey struct {
	sizes             map[string]int64
	contents          map[string][]byte // nil if the server would not give it
	needSize, needAll map[string]bool
}

// chooseNames gives every file its path. Each pass asks the server, for all files at once, what the last one lacked.
func (r *round) chooseNames() error {
	known := survey{map[string]int64{}, map[string][]byte{}, map[string]bool{}, map[string]bool{}}
	for _, f := range r.files {
		if f.part != "" {
			known.needSize[f.part] = true
		}
	}
	for {
		chosen := map[string]*file{} // by path in lower case, since the server may not tell the cases apart
		for _, f := range r.files {
			f.choose(&known, chosen)
		}
		if len(known.needSize)+len(known.needAll) == 0 {
			break
		}
		if err := known.ask(r.Server); err != nil {
			return err
		}
	}
	// A temporary file that is there is from a connection that broke. A rename of that connection's may
	// still be on its way, and must not catch this one's file half written, so this one takes another name.
	var stale []string
	for _, f := range r.files {
		if f.part != "" && known.sizes[f.part] != Absent {
			f.litter = append(f.litter, f.part, alternative(f.part))
			f.part, stale = alternative(f.part), append(stale, alternative(f.part))
		}
	}
	return r.Remove(stale)
}

// alternative returns a second temporary name.
func alternative(part string) string {
	return strings.TrimSuffix(part, naming.PartSuffix) + "+" + naming.PartSuffix
}

// choose applies the naming rule to what is known. It notes in known what it would have to know besides.
func (f *file) choose(known *survey, chosen map[string]*file) {
	tries := 0
	f.present, f.replace, f.putOff = false, false, false
	err := naming.Place(f.envelope, func(name, uuid string) error {
		f.path = path.Join(f.dir, name)
		if tries++; tries == naming.Tries { // The last name is a random one.
			return nil
		}
		size, asked := known.sizes[f.path]
		content, read := known.contents[f.path]
		mayBeHalf := f.part == "" && size < int64(len(f.body)) && (size == 0 || size >= shortestHalf)
		switch other := chosen[strings.ToLower(f.path)]; {
		case !asked:
			known.needSize[f.path] = true
			return errUnknown
		case other != nil && uuid == "" && bytes.Equal(other.body, f.body):
			f.putOff = true // It is delivered only if the other one is.
		case other != nil:
			return fs.ErrExist
		case size == Absent:
		case !mayBeHalf && (size != int64(len(f.body)) || uuid != ""):
			return fs.ErrExist
		case !read:
			known.needAll[f.path] = true
			return errUnknown
		case content == nil || !bytes.HasPrefix(f.body, content):
			return fs.ErrExist
		default:
			// Without rename, the start of this very body is what a broken connection has left.
			f.present = len(content) == len(f.body)
			f.replace = !f.present
		}
		return nil
	})
	if err == nil && !f.putOff {
		chosen[strings.ToLower(f.path)] = f
	}
}

func (s *survey) ask(server Server) error {
	paths := slices.Sorted(maps.Keys(s.needSize))
	sizes, err := server.Sizes(paths)
	if err != nil {
		return err
	}
	for i, path := range paths {
		s.sizes[path] = sizes[i]
	}
	paths = slices.Sorted(maps.Keys(s.needAll))
	contents := make([][]byte, len(paths))
	err = Each(paths, func(i int, path string) (err error) {
		if contents[i], err = server.Read(path, s.sizes[path]); plugins.AsRefusal(err) != nil {
			contents[i] = nil
		}
		return err
	})
	for i, path := range paths {
		s.contents[path] = contents[i]
	}
	clear(s.needSize)
	clear(s.needAll)
	return err
}
