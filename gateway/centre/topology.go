package centre

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"stationgate/plugins"
)

const (
	archive = "CIMISS"  // the consumer that gets every bulletin
	allKeys = "R.OBS.#" // the binding that takes every bulletin
)

func shovelUser(province string) string { return "shovel." + province }

func receiverUser(cccc string) string { return "receiver." + cccc }

func commandQueue(owner ...string) string { return "Q.OBS_CTL." + strings.Join(owner, ".") }

// plan returns each broker's definitions by its CCCC, without passwords or shovels.
func (t Topology) plan(byProvince map[string][]Station, nationalVhost string) (map[string]*definitions, error) {
	queues, err := t.queueKeys()
	if err != nil {
		return nil, err
	}
	national := t.newBroker(nationalVhost)
	national.keepUnrouted(t.Centre, t.queueArguments(), t.exchangesUp()...)
	t.addConsumers(national, t.Centre, queues)
	brokers := map[string]*definitions{t.Centre: national}
	maps.DeleteFunc(queues, func(name string, _ []string) bool { return name != archive })
	for _, province := range slices.Sorted(maps.Keys(byProvince)) {
		t.addProvince(national, province, byProvince[province])
		brokers[province] = t.provincial(province, byProvince[province])
		if t.hasOwnConsumers(province) {
			t.addConsumers(brokers[province], province, queues)
		}
	}
	return brokers, nil
}

// exchangesUp returns the exchanges that stations and shovels publish to.
func (t Topology) exchangesUp() []string {
	if t.Bundles {
		return []string{t.Up, t.bundleExchange()}
	}
	return []string{t.Up}
}

func (t Topology) newBroker(vhost string) *definitions {
	d := &definitions{vhost: vhost, Vhosts: []object{{"name": vhost}}}
	for _, exchange := range append(t.exchangesUp(), t.Down) {
		d.addExchange(exchange, "topic")
	}
	if t.Quorum {
		// From RabbitMQ 4.0 on, a quorum queue drops a message after 20 deliveries, as on a link that keeps breaking.
		// Earlier releases refuse the -1 that turns that off, and a shovel cannot declare a queue with the limit.
		d.addPolicy("never-drop", "queues", `^Q\.`, object{"delivery-limit": 1_000_000_000})
	}
	return d
}

// classic names the type of a queue, which a broker's default_queue_type would otherwise decide.
func classic() object { return object{"x-queue-type": "classic"} }

// queueArguments are for the queues that all stations depend on.
func (t Topology) queueArguments() object {
	if t.Quorum {
		return object{"x-queue-type": "quorum"}
	}
	return classic()
}

// uplinkArguments let results and hourly bulletins pass the backlog that an outage leaves at a province.
// A quorum queue refuses the argument for that.
func (t Topology) uplinkArguments() object {
	arguments := t.queueArguments()
	if !t.Quorum {
		arguments["x-max-priority"] = 9
	}
	return arguments
}

// queueKeys returns the binding keys of each national queue that a plain consumer reads.
func (t Topology) queueKeys() (map[string][]string, error) {
	keys := map[string][]string{archive: {allKeys}}
	for _, spec := range t.Queues {
		name, selectors, ok := strings.Cut(spec, "=")
		switch {
		case spec == archive+"=*":
			continue
		case spec == archive+"=" && !t.ReceiverQueue:
			return nil, fmt.Errorf("without the queue %s nothing would take every bulletin: add --receiver-queue", archive)
		case spec == archive+"=":
			delete(keys, archive)
			continue
		case !ok || !plugins.IsName(name) || name == archive:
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
	return keys, nil
}

// receiverQueue returns the queue that the receiver at a broker reads.
func (t Topology) receiverQueue(cccc string) string {
	if t.ReceiverQueue {
		return consumerQueue(cccc, "centre.receiver")
	}
	return consumerQueue(cccc, archive)
}

// addConsumers gives the nation or a province its queues, with a reader for each, an operator and a receiver.
func (t Topology) addConsumers(d *definitions, cccc string, queues map[string][]string) {
	operator, readers := Operator, "reader."
	if cccc != t.Centre {
		operator, readers = "operator."+cccc, "reader."+cccc+"."
	}
	own := "^" + regexp.QuoteMeta(t.privateQueues())
	d.addUser(permission{User: operator, Configure: own, Write: own + "|" + exactly(t.Down), Read: own + "|" + exactly(t.exchangesUp()...)}, "")

	// A plain consumer cannot read a bundle, so with bundles it gets what the receiver has unpacked.
	source, receiverWrites := t.Up, []string{t.Down}
	if t.Bundles {
		source, receiverWrites = t.unpackedExchange(), append(receiverWrites, t.unpackedExchange())
		d.addExchange(source, "topic")
	}
	if _, takesAll := queues[archive]; t.Bundles && !takesAll {
		// The receiver's sink stops at a bulletin that no queue takes. This queue takes all, and keeps none.
		discard := consumerQueue(cccc, "centre.discard")
		d.addQueue(discard, object{"x-queue-type": "classic", "x-max-length": 0})
		d.bind(source, allKeys, discard)
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		queue := consumerQueue(cccc, name)
		d.addQueue(queue, t.queueArguments())
		d.addUser(permission{User: readers + name, Configure: nothing, Write: nothing, Read: exactly(queue)}, "")
		for _, key := range queues[name] {
			d.bind(source, key, queue)
		}
	}
	d.addUser(permission{User: receiverUser(cccc), Configure: nothing, Write: exactly(receiverWrites...), Read: exactly(t.receiverQueue(cccc))}, "")
	if t.ReceiverQueue {
		d.addQueue(t.receiverQueue(cccc), t.queueArguments())
		for _, exchange := range t.exchangesUp() {
			d.bind(exchange, allKeys, t.receiverQueue(cccc))
		}
	}
}

// addPublisher adds a user who may publish bulletins under the keys that match, and read one queue of commands.
func (t Topology) addPublisher(d *definitions, user, tags, keys, commands string) {
	d.addUser(permission{User: user, Configure: nothing, Write: exactly(t.exchangesUp()...), Read: exactly(commands)}, tags)
	for _, exchange := range t.exchangesUp() {
		d.limitKeys(user, exchange, keys)
	}
}

// addProvince gives a province its place on the national broker.
func (t Topology) addProvince(d *definitions, province string, stations []Station) {
	queue := commandQueue(province)
	d.addQueue(queue, t.queueArguments())
	// A binding for each station, so that a command for an unknown one returns to its sender.
	for _, s := range stations {
		d.bind(t.Down, downKey(s, "*", "#"), queue)
	}
	// Without the impersonator tag, one bulletin that carries its sender's user-id would stop the whole province.
	t.addPublisher(d, shovelUser(province), "impersonator", `^R\.OBS\.`+province+`\.`, queue)
}

// uplink names the queue in which what a province's exchange has taken waits for the shovel.
func (t Topology) uplink(exchange string) string {
	return "Q.OBS." + t.Centre + strings.TrimPrefix(exchange, t.Up)
}

func (t Topology) provincial(province string, stations []Station) *definitions {
	d := t.newBroker(t.vhostOf(province))
	d.keepUnrouted(province, t.queueArguments(), t.Down)
	for _, exchange := range t.exchangesUp() {
		d.addQueue(t.uplink(exchange), t.uplinkArguments())
		d.bind(exchange, allKeys, t.uplink(exchange))
	}

	served := map[string][]string{}
	for _, s := range stations {
		served[s.Gateway] = append(served[s.Gateway], s.ID)
		d.bind(t.Down, downKey(s, "*", "#"), commandQueue(province, s.Gateway))
	}
	for _, gateway := range slices.Sorted(maps.Keys(served)) {
		queue := commandQueue(province, gateway)
		d.addQueue(queue, classic()) // thousands of quorum queues would each cost memory and files, to hold nothing
		t.addPublisher(d, gateway, "", `^R\.OBS\.`+province+`\.[NP]\.(`+strings.Join(served[gateway], "|")+`)\.`, queue)
	}
	return d
}
