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

// setAside gives a damaged file a second name in the damaged folder, which takes no space, and keeps
// it for whoever wants to look once the spool is done with it. It reports whether it could.
func (s *Spool) setAside(name string) bool {
	info, err := s.folder.Stat(name)
	if err == nil {
		err = s.folder.MkdirAll(damagedDir, 0o750)
	}
	for n := 1; err == nil && n <= mostCopies; n++ {
		aside := fmt.Sprintf("%s/%s.%d", damagedDir, name, n)
		other, statErr := s.folder.Stat(aside)
		if statErr != nil {
			if err = s.folder.Link(name, aside); err == nil {
				return true
			}
		} else if os.SameFile(info, other) {
			return true
		}
	}
	s.noteDamage(name)
	return false
}

// noteDamage has Damaged name something that is not in the damaged folder.
func (s *Spool) noteDamage(name string) {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	s.notSetAside[s.folder.path(name)] = time.Now()
}

// Damaged returns the files that have been found damaged and that nobody has removed. One that is
// missing, or could not be set aside, is named for a day.
func (s *Spool) Damaged() []string {
	s.damageMu.Lock()
	defer s.damageMu.Unlock()
	maps.DeleteFunc(s.notSetAside, func(_ string, found time.Time) bool { return time.Since(found) > 24*time.Hour })
	paths := slices.Sorted(maps.Keys(s.notSetAside))
	aside, _ := s.folder.list(damagedDir) // there is none until there is damage
	for _, file := range aside {
		paths = append(paths, filepath.Join(s.dir, damagedDir, file.Name()))
	}
	return paths
}

// reconcile makes the head agree with the segments, and returns how many owed records are in none
// of them. Records that are newer than the head are owed. It needs mu.
func (s *Spool) reconcile() (lost int64) {
	stored := map[Queue]spans{}
	for _, seg := range s.segments {
		s.head.seq = max(s.head.seq, seg.endSeq)
		for name, indexes := range seg.queues {
			all := stored[name]
			for _, r := range indexes {
				all.add(r)
			}
			stored[name] = all
			s.head.queue(name)
		}
	}
	for name, q := range s.head.queues {
		all := stored[name]
		if len(all) > 0 && all[len(all)-1].hi > q.tail {
			end := all[len(all)-1].hi
			q.owed.add(span{q.tail, end})
			q.tail = end
		}
		before := q.owed.count()
		q.owed, q.givenUp = q.owed.within(all), q.givenUp.within(all)
		lost += before - q.owed.count()
	}
	s.head.lost += lost
	s.unsaved += int(min(lost, 1))
	return lost
}
