package centre

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"

	"stationgate/gateway/stationlist"
)

// settingsFile is where a folder keeps the Topology that it was written from.
const settingsFile = "topology.toml"

// All stands for every province, or for every gateway's user.
const All = "all"

// Topology is the plan of a network, apart from its list of stations.
type Topology struct {
	Names
	National      string            `toml:"national"`       // the national broker and its virtual host, as the provinces reach it
	CAFile        string            `toml:"shovel_ca_file"` // on the provincial brokers: what they check an amqps national broker against
	Vhost         string            `toml:"vhost"`          // of each provincial broker; {CCCC} stands for the province
	Queues        []string          `toml:"queues"`         // further national queues, each as NAME=SELECTOR,SELECTOR...
	Provincial    []string          `toml:"provincial"`     // the provinces that get a queue and users of their own, or All
	Quorum        bool              `toml:"quorum"`
	Bundles       bool              `toml:"bundles"`
	ReceiverQueue bool              `toml:"receiver_queue"` // a receiver has a queue of its own, beside the archive's
	Brokers       map[string]string `toml:"brokers"`        // each provincial broker as its stations reach it, by CCCC or for All

	Logins  map[string]generations `toml:"logins"`  // of the users whose password has been changed
	Removed map[string]removals    `toml:"removed"` // by broker
}

// DefaultTopology returns a plan in which one broker can serve as the national one and as every provincial one.
func DefaultTopology() Topology {
	return Topology{
		Names:    DefaultNames(),
		National: "amqp://localhost:5672/BABJ",
		CAFile:   "/etc/ssl/certs/ca-certificates.crt",
		Vhost:    "{CCCC}",
		Brokers:  map[string]string{},
		Logins:   map[string]generations{},
		Removed:  map[string]removals{},
	}
}

// Remembered returns the plan that a folder was last written from, or the default for a new folder.
// If the folder has shovels to a national broker but no record of its plan, National is left empty.
func Remembered(dir string) (Topology, error) {
	t, file := DefaultTopology(), filepath.Join(dir, settingsFile)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		earlier, err := readDefinitions(dir)
		for _, d := range earlier {
			for _, shovel := range d.Parameters {
				if shovel.Name == "up" && !strings.Contains(fmt.Sprint(shovel.Value["dest-uri"]), "@localhost:5672/BABJ?") {
					t.National = ""
				}
			}
		}
		return t, err
	}
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))).DisallowUnknownFields().Decode(&t)
	}
	if err == nil && !bytes.Contains(text, []byte("national")) {
		err = errors.New("it names no national broker")
	}
	if err != nil {
		return t, fmt.Errorf("read %s, which holds the flags of earlier runs; restore it from a backup: %w", file, err)
	}
	return t, nil
}

func (t Topology) remember(dir string) error {
	text, err := toml.Marshal(t)
	if err != nil {
		return err
	}
	const heading = "# What `stationgate centre topology` remembers of its earlier runs. Change it with that command's flags.\n"
	return writePrivate(filepath.Join(dir, settingsFile), append([]byte(heading), text...))
}

// SetQueues replaces the queues that the specs name, and keeps the others. A spec without selectors drops its queue.
func (t *Topology) SetQueues(specs []string) {
	nameOf := func(spec string) string { name, _, _ := strings.Cut(spec, "="); return name }
	t.Queues = slices.DeleteFunc(t.Queues, func(old string) bool {
		return slices.ContainsFunc(specs, func(spec string) bool { return nameOf(spec) == nameOf(old) })
	})
	for _, spec := range specs {
		// The archive's queue exists by default, so its absence has to be remembered.
		if spec != nameOf(spec)+"=" || nameOf(spec) == archive {
			t.Queues = append(t.Queues, spec)
		}
	}
}

// SetBroker takes CCCC=URL for one province's broker, or a URL alone for every other province's.
func (t *Topology) SetBroker(spec string) {
	province, address, ok := strings.Cut(spec, "=")
	if province = strings.ToUpper(province); !ok || !stationlist.IsProvince(province) {
		province, address = All, spec
	}
	if t.Brokers[province] = address; address == "" {
		delete(t.Brokers, province)
	}
}

func (t Topology) vhostOf(province string) string {
	return strings.ReplaceAll(t.Vhost, "{CCCC}", province)
}

// urlOf returns the URL by which a gateway reaches a broker's virtual host. A province for which
// no broker is known is taken to share the national one.
func (t Topology) urlOf(cccc string) (string, error) {
	address := t.National
	if cccc != t.Centre {
		address = strings.ReplaceAll(cmp.Or(t.Brokers[cccc], t.Brokers[All], address), "{CCCC}", cccc)
	}
	u, vhost, err := parseURL(address)
	if err != nil {
		return "", err
	}
	if cccc != t.Centre {
		if address != t.National && vhost != "/" && vhost != t.vhostOf(cccc) {
			return "", fmt.Errorf("the broker of %s has the virtual host %q in its URL, but --vhost gives %q", cccc, vhost, t.vhostOf(cccc))
		}
		vhost = t.vhostOf(cccc)
	}
	return u.Scheme + "://" + u.Host + "/" + url.PathEscape(vhost), nil
}

func (t Topology) hasOwnConsumers(province string) bool {
	return slices.ContainsFunc(t.Provincial, func(p string) bool { return strings.EqualFold(p, province) || strings.EqualFold(p, All) })
}

// validate checks the settings against each other and against the provinces of the list.
func (t Topology) validate(provinces []string) error {
	if t.National == "" {
		return fmt.Errorf("the folder has no %s to recall its flags from: give --national and every other flag once more", settingsFile)
	}
	if t.Vhost == "" || strings.ContainsFunc(t.Vhost, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("%q is not the name of a virtual host", t.Vhost)
	}
	if slices.Contains(provinces, t.Centre) {
		return fmt.Errorf("%s is the national centre, and cannot be a station's province too", t.Centre)
	}
	for _, province := range t.Provincial {
		if !strings.EqualFold(province, All) && !slices.Contains(provinces, strings.ToUpper(province)) {
			return fmt.Errorf("--provincial: the list has no station in %q; name the provinces again, or %s", province, All)
		}
	}
	for province := range t.Brokers {
		if province != All && !slices.Contains(provinces, province) {
			return fmt.Errorf("--broker: the list has no station in %s; `--broker %[1]s=` forgets its broker", province)
		}
	}
	for _, cccc := range append([]string{t.Centre}, provinces...) {
		if _, err := t.urlOf(cccc); err != nil {
			return err
		}
	}
	return t.Names.validate()
}
