package centre

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"stationgate/gateway/stationlist"
)

// filesAtOnce is how many small files are written side by side, since syncing many at once is faster than one by one.
const filesAtOnce = 64

// Written says what Write did.
type Written struct {
	Files        []string // the definitions, in the order in which to import them
	NewPasswords int
	Notes        []string // what has changed since the last time, and what is left to do
}

// folder is one run of Write.
type folder struct {
	Topology
	Written
	dir        string
	byProvince map[string][]Station
	earlier    map[string]*definitions // of the last run, by CCCC
	passwords  map[string]string
	made       map[string]bool   // the logins whose passwords are new
	files      map[string][]byte // to be written, by path; nil deletes one
}

// Write puts each broker's definitions and script, each login's password, and the configs of gateways and
// receivers into a folder that only its owner can read. The passwords that are there already stay as they are.
func (t Topology) Write(dir string, stations []Station, changes PasswordChanges) (_ Written, err error) {
	t.ReceiverQueue = t.ReceiverQueue || t.Bundles
	t.Logins, t.Removed = maps.Clone(t.Logins), maps.Clone(t.Removed)
	f := &folder{Topology: t, dir: dir, byProvince: groupByProvince(stations), files: map[string][]byte{}}
	provinces := slices.Sorted(maps.Keys(f.byProvince))
	if err := t.validate(provinces); err != nil {
		return Written{}, err
	}
	national, vhost, _ := parseURL(t.National) // validate has checked it
	brokers, err := t.plan(f.byProvince, vhost)
	if err != nil {
		return Written{}, err
	}
	if f.earlier, err = readDefinitions(dir); err != nil {
		return Written{}, err
	}
	if f.Notes, err = t.changePasswords(changes, brokers); err != nil {
		return Written{}, err
	}
	for _, d := range brokers {
		t.expandLogins(d)
	}
	if f.passwords, f.made, err = ensurePasswords(dir, brokers); err != nil {
		return Written{}, err
	}
	f.NewPasswords = len(f.made)
	for _, province := range provinces {
		login := t.login(shovelUser(province))
		t.addShovels(brokers[province], province, *national, url.UserPassword(login, f.passwords[login]))
	}
	// A province that has left the list gets one last file, which ends its logins and shovels.
	for _, province := range slices.Sorted(maps.Keys(f.earlier)) {
		if last := f.earlier[province]; brokers[province] == nil && len(last.Parameters) > 0 {
			brokers[province], provinces = t.newBroker(last.vhost), append(provinces, province)
		}
	}
	// The national broker first: it must have its bindings before a shovel brings it bulletins.
	for _, cccc := range append([]string{t.Centre}, provinces...) {
		if err := f.addBroker(cccc, brokers[cccc]); err != nil {
			return Written{}, err
		}
	}
	f.addConfigs(stations)
	// The plan goes first. If the rest is cut short, the next run writes it.
	if err := t.remember(dir); err != nil {
		return Written{}, err
	}
	return f.Written, f.writeFiles()
}

func groupByProvince(stations []Station) map[string][]Station {
	byProvince := map[string][]Station{}
	for _, s := range stations {
		byProvince[s.Province] = append(byProvince[s.Province], s)
	}
	return byProvince
}

func (f *folder) note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// addBroker prepares a broker's definitions and its script.
func (f *folder) addBroker(cccc string, d *definitions) error {
	last := f.earlier[cccc]
	if last == nil || last.vhost != d.vhost {
		if last != nil {
			f.note("%s: the virtual host %s is no longer used; delete it once its queues are empty", cccc, last.vhost)
		}
		last, f.Removed[cccc] = &definitions{}, removals{}
	}
	f.setHashes(cccc, d, last)
	removed, abandoned := f.Removed[cccc].update(last, d)
	f.Removed[cccc] = removed
	if len(abandoned) > 0 {
		f.note("%s: these queues get nothing more; delete each once it is empty: %s", cccc, someOf(abandoned))
	}
	if retyped := d.retyped(last); len(retyped) > 0 {
		f.note("%s: a queue that exists keeps its type. Delete each of these once it is empty, and import again: %s", cccc, someOf(retyped))
	}
	ended, fresh := d.revokeEnded(last, f.passwords)
	if len(fresh) > 0 {
		f.note("%s: these logins end when you run %[1]s.sh there: %s", cccc, someOf(fresh))
	}
	text, err := json.MarshalIndent(d, "", " ")
	file := filepath.Join(f.dir, cccc+".json")
	f.Files, f.files[file] = append(f.Files, file), append(text, '\n')
	f.files[filepath.Join(f.dir, cccc+".sh")] = removed.script(cccc, d.vhost, ended)
	return err
}

// setHashes gives each login its password, and warns of those that are not what a holder would expect.
func (f *folder) setHashes(cccc string, d, last *definitions) {
	hashes := map[string]string{}
	for _, u := range last.Users {
		hashes[u.Name] = u.Hash
	}
	var replaced, back []string
	for i := range d.Users {
		u := &d.Users[i]
		u.Hash = hashPassword(f.passwords[u.Name])
		switch earlier, known := hashes[u.Name]; {
		case known && earlier == "" && !f.made[u.Name]:
			back = append(back, u.Name)
		case earlier != "" && earlier != u.Hash:
			replaced = append(replaced, u.Name)
		}
	}
	if len(back) > 0 {
		f.note("%s: these logins are back, with the passwords that they had: %s", cccc, someOf(back))
	}
	if len(replaced) > 0 {
		f.note("%s: the next import locks these out until they have their new password files, which --new-password would avoid: %s", cccc, someOf(replaced))
	}
}

// addConfigs prepares the configs of gateways and receivers, and the deletion of those and of passwords that have ended.
func (f *folder) addConfigs(stations []Station) {
	for _, pattern := range []string{"stations/*.toml", "receivers/*/receiver.*.password", "receivers/*/stationgate.toml", "receivers/*/stations.csv"} {
		earlier, _ := fs.Glob(os.DirFS(f.dir), pattern) // the pattern is valid
		for _, name := range earlier {
			f.files[filepath.Join(f.dir, name)] = nil
		}
	}
	for user, g := range f.Logins {
		for generation := range g.Oldest {
			f.files[PasswordFile(f.dir, loginName(user, generation))] = nil
		}
	}
	also := map[string][]string{}
	for _, s := range stations {
		if s.Gateway != s.ID {
			also[s.Gateway] = append(also[s.Gateway], s.ID)
		}
	}
	for _, s := range stations {
		if s.Gateway == s.ID {
			f.files[filepath.Join(f.dir, "stations", s.ID+".toml")] = f.stationConfig(s, also[s.ID])
		}
	}
	receivers, unknown := map[string][]Station{f.Centre: stations}, []string{}
	for _, province := range slices.Sorted(maps.Keys(f.byProvince)) {
		if f.hasOwnConsumers(province) {
			receivers[province] = f.byProvince[province]
		}
		if f.Brokers[province] == "" && f.Brokers[All] == "" {
			unknown = append(unknown, province)
		}
	}
	if len(unknown) > 0 && f.National != DefaultTopology().National {
		f.note("The stations' configs name the national broker's host for %s. If a province has its own, give it with --broker.", someOf(unknown))
	}
	for cccc, listed := range receivers {
		for name, content := range f.receiverFiles(cccc, listed, f.passwords) {
			f.files[filepath.Join(f.dir, "receivers", cccc, name)] = content
		}
	}
}

func (f *folder) writeFiles() error {
	var files errgroup.Group
	files.SetLimit(filesAtOnce)
	for file, content := range f.files {
		files.Go(func() error {
			if content != nil {
				return writePrivate(file, content)
			}
			if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	return files.Wait()
}

func writePrivate(file string, content []byte) error {
	if earlier, err := os.ReadFile(file); err == nil && bytes.Equal(earlier, content) {
		return os.Chmod(file, 0o600)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(file, renameio.WithTempDir(filepath.Dir(file)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }() // nothing is left to clean after a replacement
	if _, err := pending.Write(content); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

// readDefinitions returns the definitions in a folder, by CCCC.
func readDefinitions(dir string) (map[string]*definitions, error) {
	all := map[string]*definitions{}
	names, _ := fs.Glob(os.DirFS(dir), "*.json") // the pattern is valid
	for _, name := range names {
		cccc, d := strings.TrimSuffix(name, ".json"), &definitions{}
		if !stationlist.IsProvince(cccc) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = json.Unmarshal(text, d)
		}
		if err == nil && len(d.Vhosts) != 1 {
			err = errors.New("it does not define one virtual host")
		}
		if err != nil {
			return nil, fmt.Errorf("read the earlier %s (delete it to start afresh): %w", filepath.Join(dir, name), err)
		}
		d.vhost, all[cccc] = fmt.Sprint(d.Vhosts[0]["name"]), d
	}
	return all, nil
}
