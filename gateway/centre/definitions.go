package centre

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// definitions is the document that `rabbitmqctl import_definitions` reads, for one virtual host.
type definitions struct {
	Vhosts           []object          `json:"vhosts"`
	Users            []user            `json:"users"`
	Permissions      []permission      `json:"permissions"`
	TopicPermissions []topicPermission `json:"topic_permissions"`
	Exchanges        []object          `json:"exchanges"`
	Queues           []object          `json:"queues"`
	Bindings         []binding         `json:"bindings"`
	Policies         []object          `json:"policies"`
	Parameters       []parameter       `json:"parameters,omitempty"`

	vhost string
}

type object = map[string]any

type user struct {
	Name      string `json:"name"`
	Hash      string `json:"password_hash"`
	Algorithm string `json:"hashing_algorithm"`
	Tags      string `json:"tags"`
}

type permission struct {
	Vhost     string `json:"vhost"`
	User      string `json:"user"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

type topicPermission struct {
	Vhost    string `json:"vhost"`
	User     string `json:"user"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

type parameter struct {
	Vhost     string `json:"vhost"`
	Component string `json:"component"`
	Name      string `json:"name"`
	Value     object `json:"value"`
}

type binding struct {
	Vhost           string   `json:"vhost"`
	Source          string   `json:"source"`
	Destination     string   `json:"destination"`
	DestinationType string   `json:"destination_type"`
	RoutingKey      string   `json:"routing_key"`
	Arguments       struct{} `json:"arguments"`
}

// nothing is the pattern that matches no name, for a permission that is not given.
const nothing = "^$"

// exactly returns the pattern that matches these names and no other.
func exactly(names ...string) string {
	patterns := make([]string, len(names))
	for i, name := range names {
		patterns[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	return strings.Join(patterns, "|")
}

func (d *definitions) addExchange(name, kind string) {
	d.Exchanges = append(d.Exchanges, object{
		"vhost": d.vhost, "name": name, "type": kind, "durable": true, "auto_delete": false, "internal": false, "arguments": object{},
	})
}

func (d *definitions) addQueue(name string, arguments object) {
	d.Queues = append(d.Queues, object{"vhost": d.vhost, "name": name, "durable": true, "auto_delete": false, "arguments": arguments})
}

func (d *definitions) bind(exchange, key, queue string) {
	d.Bindings = append(d.Bindings, binding{Vhost: d.vhost, Source: exchange, Destination: queue, DestinationType: "queue", RoutingKey: key})
}

// keepUnrouted gives exchanges somewhere to put what no binding takes. A shovel does not publish
// as mandatory, so the broker would otherwise confirm such a message and drop it.
func (d *definitions) keepUnrouted(owner string, queueArguments object, exchanges ...string) {
	const alternate = "X.UNROUTED"
	queue := "Q.UNROUTED." + owner
	d.addExchange(alternate, "fanout")
	d.addQueue(queue, queueArguments)
	d.bind(alternate, "", queue)
	// A policy for each, so that an exchange which leaves the plan keeps its own.
	for _, exchange := range exchanges {
		name := "keep-unrouted" + strings.ToLower(strings.TrimPrefix(exchange, exchanges[0]))
		d.addPolicy(name, "exchanges", exactly(exchange), object{"alternate-exchange": alternate})
	}
}

func (d *definitions) addPolicy(name, appliesTo, pattern string, definition object) {
	d.Policies = append(d.Policies, object{"vhost": d.vhost, "name": name, "apply-to": appliesTo, "pattern": pattern, "priority": 0, "definition": definition})
}

// retyped returns the queues that were to be quorum queues in the last definitions and are not in these, or the reverse.
func (d *definitions) retyped(last *definitions) (names []string) {
	isQuorum := func(queue object) bool {
		arguments, _ := queue["arguments"].(object)
		return arguments["x-queue-type"] == "quorum"
	}
	was := map[string]bool{}
	for _, queue := range last.Queues {
		was[fmt.Sprint(queue["name"])] = isQuorum(queue)
	}
	for _, queue := range d.Queues {
		name := fmt.Sprint(queue["name"])
		if quorum, known := was[name]; known && quorum != isQuorum(queue) {
			names = append(names, name)
		}
	}
	return names
}

// addUser adds a user whose password is filled in later.
func (d *definitions) addUser(p permission, tags string) {
	p.Vhost = d.vhost
	d.Users = append(d.Users, user{Name: p.User, Algorithm: "rabbit_password_hashing_sha256", Tags: tags})
	d.Permissions = append(d.Permissions, p)
}

// limitKeys lets a user publish to an exchange only under the keys that match.
func (d *definitions) limitKeys(user, exchange, keys string) {
	d.TopicPermissions = append(d.TopicPermissions, topicPermission{Vhost: d.vhost, User: user, Exchange: exchange, Write: keys, Read: nothing})
}

// addShovel moves messages with their keys, and lets go of each only once the far broker has confirmed it.
func (d *definitions) addShovel(name string, from any, queue string, queueArguments object, to any, exchange string) {
	value := object{
		"src-protocol": "amqp091", "src-uri": from, "src-queue": queue, "src-prefetch-count": 1000, "src-delete-after": "never",
		"dest-protocol": "amqp091", "dest-uri": to, "dest-exchange": exchange,
		"ack-mode": "on-confirm", "reconnect-delay": 2,
		// An import starts shovels before it declares queues, and a shovel declares its source queue if that is missing.
		"src-queue-args": queueArguments,
	}
	d.Parameters = append(d.Parameters, parameter{Vhost: d.vhost, Component: "shovel", Name: name, Value: value})
}

// hashPassword gives RabbitMQ's salted form. The salt follows from the password, so that the same
// list gives the same files.
func hashPassword(password string) string {
	seed := sha256.Sum256([]byte("salt " + password))
	salt := seed[:4]
	sum := sha256.Sum256(slices.Concat(salt, []byte(password)))
	return base64.StdEncoding.EncodeToString(slices.Concat(salt, sum[:]))
}
