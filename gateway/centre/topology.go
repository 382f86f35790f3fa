package centre

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"stationgate/plugins"
)

// archive is the receiver that gets every bulletin.
const archive = "CIMISS"

// Topology is the plan of a network, apart from its list of stations.
type Topology struct {
	Names
	National string   // the national broker and its virtual host, as the provinces reach it
	CAFile   string   // on the provincial brokers: what they check an amqps national broker against
	Vhost    string   // of each provincial broker; {CCCC} stands for the province
	Queues   []string // further national queues, each as NAME=SELECTOR,SELECTOR...
}

// DefaultTopology returns a plan in which one broker can serve as the national one and as every provincial one.
func DefaultTopology() Topology {
	return Topology{
		Names:    DefaultNames(),
		National: "amqp://localhost:5672/BABJ",
		CAFile:   "/etc/ssl/certs/ca-certificates.crt",
		Vhost:    "{CCCC}",
	}
}

func shovelUser(province string) string { return "shovel." + province }

// plan returns each broker's definitions by its CCCC, without passwords or shovels.
func (t Topology) plan(stations []Station, nationalVhost string) (map[string]*definitions, error) {
	byProvince := map[string][]Station{}
	for _, s := range stations {
		byProvince[s.Province] = append(byProvince[s.Province], s)
	}
	if _, clash := byProvince[t.Centre]; clash {
		return nil, fmt.Errorf("%s is the national centre, and cannot be a station's province too", t.Centre)
	}
	national, err := t.national(nationalVhost)
	if err != nil {
		return nil, err
	}
	brokers := map[string]*definitions{t.Centre: national}
	for _, province := range slices.Sorted(maps.Keys(byProvince)) {
		t.addProvince(national, province, byProvince[province])
		brokers[province] = t.provincial(province, byProvince[province])
	}
	return brokers, nil
}

func (t Topology) newBroker(vhost string) *definitions {
	d := &definitions{vhost: vhost, Vhosts: []object{{"name": vhost}}}
	d.addExchange(t.Up, "topic")
	d.addExchange(t.Down, "topic")
	return d
}

func (t Topology) national(vhost string) (*definitions, error) {
	d := t.newBroker(vhost)
	d.keepUnrouted(t.Up, t.Centre)
	own := "^" + regexp.QuoteMeta(t.privateQueues())
	d.addUser(permission{User: Operator, Configure: own, Write: own + "|" + exactly(t.Down), Read: own + "|" + exactly(t.Up)}, "")

	keys := map[string][]string{archive: {"R.OBS.#"}}
	for _, spec := range t.Queues {
		name, selectors, ok := strings.Cut(spec, "=")
		if !ok || !plugins.IsName(name) || name == archive {
			return nil, fmt.Errorf("queue %q: write it as NAME=SELECTOR, such as RADAR=radiation-*, with a name other than %s", spec, archive)
		}
		for selector := range strings.SplitSeq(selectors, ",") {
			found := t.keysFor(strings.TrimSpace(selector))
			if len(found) == 0 {
				return nil, fmt.Errorf("queue %s: %q is not a known kind, type:TYPE, province:CCCC or station:IIIII", name, selector)
			}
			keys[name] = append(keys[name], found...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(keys)) {
		queue := t.queue(name)
		d.addQueue(queue, object{})
		d.addUser(permission{User: "reader." + name, Configure: nothing, Write: nothing, Read: exactly(queue)}, "")
		for _, key := range keys[name] {
			d.bind(t.Up, key, queue)
		}
	}
	return d, nil
}

// addProvince gives a province its place on the national broker.
func (t Topology) addProvince(d *definitions, province string, stations []Station) {
	queue, user := "Q.OBS_CTL."+province, shovelUser(province)
	d.addQueue(queue, object{})
	// A binding for each station, so that a command for an unknown one returns to its sender.
	for _, s := range stations {
		d.bind(t.Down, downKey(s, "*", "#"), queue)
	}
	// Without the impersonator tag, one bulletin that carries its sender's user-id would stop the whole province.
	d.addUser(permission{User: user, Configure: nothing, Write: exactly(t.Up), Read: exactly(queue)}, "impersonator")
	d.limitKeys(user, t.Up, `^R\.OBS\.`+province+`\.`)
}

// uplinkArguments let results and hourly bulletins pass the backlog that an outage leaves at a province.
var uplinkArguments = object{"x-max-priority": 9}

func (t Topology) uplink() string { return "Q.OBS." + t.Centre }

func (t Topology) provincial(province string, stations []Station) *definitions {
	d := t.newBroker(strings.ReplaceAll(t.Vhost, "{CCCC}", province))
	d.keepUnrouted(t.Down, province)
	d.addQueue(t.uplink(), uplinkArguments)
	d.bind(t.Up, "R.OBS.#", t.uplink())

	served := map[string][]string{}
	queueOf := func(gateway string) string { return "Q.OBS_CTL." + province + "." + gateway }
	for _, s := range stations {
		served[s.Gateway] = append(served[s.Gateway], s.ID)
		d.bind(t.Down, downKey(s, "*", "#"), queueOf(s.Gateway))
	}
	for _, gateway := range slices.Sorted(maps.Keys(served)) {
		d.addQueue(queueOf(gateway), object{})
		d.addUser(permission{User: gateway, Configure: nothing, Write: exactly(t.Up), Read: exactly(queueOf(gateway))}, "")
		d.limitKeys(gateway, t.Up, `^R\.OBS\.`+province+`\.[NP]\.(`+strings.Join(served[gateway], "|")+`)\.`)
	}
	return d
}

// addShovels adds a province's two shovels. Both run at the province, so that the national broker
// holds no password of another, and dials nobody.
func (t Topology) addShovels(d *definitions, province string, national url.URL, password string) {
	query := national.Query()
	defaults := map[string]string{"heartbeat": "10", "connection_timeout": "15000"}
	if national.Scheme == "amqps" {
		// Left to itself, the shovel of older releases accepts any certificate.
		maps.Copy(defaults, map[string]string{"verify": "verify_peer", "cacertfile": t.CAFile, "server_name_indication": national.Hostname()})
	}
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
	national.User, national.RawQuery = url.UserPassword(shovelUser(province), password), query.Encode()
	local := "amqp:///" + url.PathEscape(d.vhost) // no host: within the broker itself
	d.addShovel("up", local, t.uplink(), uplinkArguments, national.String(), t.Up)
	d.addShovel("down", national.String(), "Q.OBS_CTL."+province, nil, local, t.Down)
}
