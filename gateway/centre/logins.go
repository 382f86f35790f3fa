package centre

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"stationgate/plugins"
)

// generations says which of a user's logins work. RabbitMQ keeps one password for a name, so a new password comes
// with a new name: 57494, then 57494.2. The first is generation 0.
type generations struct {
	Oldest int `toml:"oldest"`
	Newest int `toml:"newest"`
}

func loginName(user string, generation int) string {
	if generation == 0 {
		return user
	}
	return user + "." + strconv.Itoa(generation+1)
}

// login returns the name under which a user should log in.
func (t Topology) login(user string) string { return loginName(user, t.Logins[user].Newest) }

// logins returns every name that works for a user, oldest first.
func (t Topology) logins(user string) (names []string) {
	for g := t.Logins[user]; g.Oldest <= g.Newest; g.Oldest++ {
		names = append(names, loginName(user, g.Oldest))
	}
	return names
}

// PasswordChanges names users, or All for every gateway.
type PasswordChanges struct {
	New    []string // get a new login, beside those that they have
	EndOld []string // lose every login but the newest
}

// changePasswords applies the changes to t.Logins, and says who has an old login that still works.
func (t Topology) changePasswords(c PasswordChanges, brokers map[string]*definitions) (notes []string, err error) {
	users := map[string]bool{}
	for _, d := range brokers {
		for _, u := range d.Users {
			users[u.Name] = true
		}
	}
	for _, user := range slices.Concat(c.New, c.EndOld) {
		if user != All && !users[user] {
			return nil, fmt.Errorf("there is no user %q: name a gateway's station, a user such as %s, or %s", user, Operator, All)
		}
	}
	var changing []string
	for _, user := range slices.Sorted(maps.Keys(users)) {
		named := func(list []string) bool {
			return slices.Contains(list, user) || slices.Contains(list, All) && !strings.Contains(user, ".")
		}
		g := t.Logins[user]
		if named(c.New) {
			g.Newest++
		}
		if g.Newest == 0 && slices.Contains(c.EndOld, user) {
			return nil, fmt.Errorf("%s has only one password: give it another first, with --new-password", user)
		}
		if named(c.EndOld) {
			g.Oldest = g.Newest
		}
		if g.Newest > 0 {
			t.Logins[user] = g
		}
		if g.Oldest < g.Newest {
			changing = append(changing, t.login(user))
		}
	}
	if len(changing) > 0 {
		notes = append(notes, "Old passwords work beside these new logins, until you end them with --end-old-password: "+someOf(changing))
	}
	return notes, nil
}

// someOf lists names, but no more than fit in a line or two.
func someOf(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// expandLogins gives each user's rights to every one of its logins.
func (t Topology) expandLogins(d *definitions) {
	d.Users = forEachLogin(t, d.Users, func(u *user) *string { return &u.Name })
	d.Permissions = forEachLogin(t, d.Permissions, func(p *permission) *string { return &p.User })
	d.TopicPermissions = forEachLogin(t, d.TopicPermissions, func(p *topicPermission) *string { return &p.User })
}

func forEachLogin[Entry any](t Topology, entries []Entry, name func(*Entry) *string) (expanded []Entry) {
	for _, entry := range entries {
		for _, login := range t.logins(*name(&entry)) {
			*name(&entry) = login
			expanded = append(expanded, entry)
		}
	}
	return expanded
}

// PasswordFile is where a folder of definitions keeps a login's password.
func PasswordFile(dir, login string) string {
	return filepath.Join(dir, "passwords", login+".password")
}

// ensurePasswords returns every login's password, and the logins for which it had to make one.
func ensurePasswords(dir string, brokers map[string]*definitions) (passwords map[string]string, made map[string]bool, err error) {
	passwords, made = map[string]string{}, map[string]bool{}
	var mu sync.Mutex
	var files errgroup.Group
	files.SetLimit(filesAtOnce)
	for _, d := range brokers {
		for _, u := range d.Users {
			files.Go(func() error {
				password, isNew, err := ensurePassword(PasswordFile(dir, u.Name))
				mu.Lock()
				defer mu.Unlock()
				if passwords[u.Name] = password; isNew {
					made[u.Name] = true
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
