package centre

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"stationgate/plugins"
)

// Written says what Write did.
type Written struct {
	Files        []string // in the order in which to import them
	NewPasswords int
	Notes        []string // what has left the list since the last time
}

// PasswordFile is where a folder of definitions keeps a user's password.
func PasswordFile(dir, user string) string { return filepath.Join(dir, "passwords", user+".password") }

// Write puts each broker's definitions and each user's password into a folder that only its owner
// can read. The passwords that are there already stay as they are.
func (t Topology) Write(dir string, stations []Station) (w Written, err error) {
	if err := t.validate(); err != nil {
		return w, err
	}
	national, vhost, err := parseURL(t.National)
	if err != nil {
		return w, err
	}
	brokers, err := t.plan(stations, vhost)
	if err != nil {
		return w, err
	}
	passwords, made, err := ensurePasswords(dir, brokers)
	if err != nil {
		return w, err
	}
	w.NewPasswords = made
	// The national broker first: it must have its bindings before a shovel brings it bulletins.
	provinces := slices.DeleteFunc(slices.Sorted(maps.Keys(brokers)), func(name string) bool { return name == t.Centre })
	for _, name := range append([]string{t.Centre}, provinces...) {
		d, file := brokers[name], filepath.Join(dir, name+".json")
		if name != t.Centre {
			t.addShovels(d, name, *national, passwords[shovelUser(name)])
		}
		for i := range d.Users {
			d.Users[i].Hash = hashPassword(passwords[d.Users[i].Name])
		}
		notes, err := d.replace(file)
		if err != nil {
			return w, err
		}
		w.Files, w.Notes = append(w.Files, file), append(w.Notes, notes...)
	}
	return w, nil
}

func ensurePasswords(dir string, brokers map[string]*definitions) (passwords map[string]string, made int, err error) {
	if err := os.MkdirAll(filepath.Dir(PasswordFile(dir, Operator)), 0o700); err != nil {
		return nil, 0, err
	}
	passwords = map[string]string{}
	var mu sync.Mutex
	var files errgroup.Group
	files.SetLimit(64) // syncing many files at once is faster than one by one
	for _, d := range brokers {
		for _, u := range d.Users {
			files.Go(func() error {
				password, isNew, err := ensurePassword(PasswordFile(dir, u.Name))
				mu.Lock()
				defer mu.Unlock()
				if passwords[u.Name] = password; isNew {
					made++
				}
				return err
			})
		}
	}
	err = files.Wait()
	return passwords, made, err
}

func ensurePassword(file string) (password string, isNew bool, err error) {
	secret, err := plugins.Login{PasswordFile: plugins.File(file)}.Secret()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		password = rand.Text()
		return password, true, writePrivate(file, []byte(password+"\n"))
	case err != nil:
		return "", false, err
	case secret == "":
		return "", false, fmt.Errorf("%s is empty: put the password back, or delete the file to have a new one made", file)
	}
	return string(secret), false, os.Chmod(file, 0o600)
}

func writePrivate(file string, content []byte) error {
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

// replace writes the definitions over the last ones, and says what those had that these lack.
func (d *definitions) replace(file string) (notes []string, err error) {
	var last definitions
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &last)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the earlier %s (delete it to start afresh): %w", file, err)
	}
	notes = append(d.revokeDeparted(&last), d.staleBindings(&last)...)
	if text, err = json.MarshalIndent(d, "", " "); err != nil {
		return nil, err
	}
	return notes, writePrivate(file, append(text, '\n'))
}

// revokeDeparted takes every right from the users that have left, since an import deletes nothing.
func (d *definitions) revokeDeparted(last *definitions) (notes []string) {
	current, accounts := map[string]bool{}, map[string]user{}
	for _, u := range d.Users {
		current[u.Name] = true
	}
	for _, u := range last.Users {
		accounts[u.Name] = u
	}
	for _, p := range last.Permissions {
		if current[p.User] || p.Vhost != d.vhost {
			continue
		}
		none := permission{Vhost: d.vhost, User: p.User, Configure: nothing, Write: nothing, Read: nothing}
		d.Users, d.Permissions = append(d.Users, accounts[p.User]), append(d.Permissions, none)
		if p != none {
			notes = append(notes, fmt.Sprintf("%s: user %s has left the list, and loses every permission at the next import", d.vhost, p.User))
		}
	}
	return notes
}

func (d *definitions) staleBindings(last *definitions) (notes []string) {
	current := make(map[binding]bool, len(d.Bindings))
	for _, b := range d.Bindings {
		current[b] = true
	}
	for _, b := range last.Bindings {
		if !current[b] {
			notes = append(notes, fmt.Sprintf("%s: an import removes nothing, so unbind %s from %s yourself", b.Vhost, b.RoutingKey, b.Destination))
		}
	}
	return notes
}
