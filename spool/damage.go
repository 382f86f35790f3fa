package spool

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	damagedDir = "damaged"
	mostCopies = 9 // of one name, or a disk that damages state.db again and again would fill
)

// keepDamaged gives a damaged file a second name in the damaged folder, which takes no space, and keeps
// it for whoever wants to look once the spool is done with it. It reports whether it could.
func (f *folder) keepDamaged(name string) bool {
	info, err := f.Stat(name)
	if err == nil {
		err = f.MkdirAll(damagedDir, 0o750)
	}
	for n := 1; err == nil && n <= mostCopies; n++ {
		kept := fmt.Sprintf("%s/%s.%d", damagedDir, name, n)
		other, statErr := f.Stat(kept)
		if statErr != nil {
			if err = f.Link(name, kept); err == nil {
				return true
			}
		} else if os.SameFile(info, other) {
			return true
		}
	}
	f.noteDamage(name)
	return false
}

// noteDamage has Damaged name something that is not in the damaged folder.
func (f *folder) noteDamage(name string) {
	noted := *f.damage.lock()
	defer f.damage.unlock()
	noted[f.path(name)] = time.Now()
}

// Damaged returns the files that have been found damaged and that nobody has removed. One that is
// missing, or could not get a name in the damaged folder, is named for a day.
func (s *Spool) Damaged() []string { return s.folder.damaged() }

func (f *folder) damaged() []string {
	noted := *f.damage.lock()
	defer f.damage.unlock()
	maps.DeleteFunc(noted, func(_ string, found time.Time) bool { return time.Since(found) > 24*time.Hour })
	paths := slices.Sorted(maps.Keys(noted))
	kept, _ := f.list(damagedDir) // there is none until there is damage
	for _, file := range kept {
		paths = append(paths, filepath.Join(f.dir, damagedDir, file.Name()))
	}
	return paths
}
