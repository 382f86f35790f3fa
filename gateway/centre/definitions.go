package centre

import (
	"crypto/sha256"
	"encoding/base64"
	"regexp"
	"slices"
)

// definitions is the document that `rabbitmqctl import_definitions` reads, for one virtual host.
type definitions struct {
	Vhosts           []object     `json:"vhosts"`
	Users            []user       `json:"users"`
	Permissions      []permission `json:"permissions"`
	TopicPermissions []object     `json:"topic_permissions"`
	Exchanges        []object     `json:"exchanges"`
	Queues           []object     `json:"queues"`
	Bindings         []binding    `json:"bindings"`
	Policies         []object     `json:"policies"`
	Parameters       []object     `json:"parameters,omitempty"`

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

func exactly(name string) string { return "^" + regexp.QuoteMeta(name) + "$" }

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

// keepUnrouted gives an exchange somewhere to put what no binding takes. A shovel does not publish
// as mandatory, so the broker would otherwise confirm such a message and drop it.
func (d *definitions) keepUnrouted(exchange, owner string) {
	const alternate = "X.UNROUTED"
	queue := "Q.UNROUTED." + owner
	d.addExchange(alternate, "fanout")
	d.addQueue(queue, object{})
	d.bind(alternate, "", queue)
	d.Policies = append(d.Policies, object{
		"vhost": d.vhost, "name": "keep-unrouted", "apply-to": "exchanges", "pattern": exactly(exchange), "priority": 0,
		"definition": object{"alternate-exchange": alternate},
	})
}

// addUser adds a user whose password is filled in later.
func (d *definitions) addUser(p permission, tags string) {
	p.Vhost = d.vhost
	d.Users = append(d.Users, user{Name: p.User, Algorithm: "rabbit_password_hashing_sha256", Tags: tags})
	d.Permissions = append(d.Permissions, p)
}

// limitKeys lets a user publish to an exchange only under the keys that match.
func (d *definitions) limitKeys(user, exchange, keys string) {
	d.TopicPermissions = append(d.TopicPermissions, object{"vhost": d.vhost, "user": user, "exchange": exchange, "write": keys, "read": nothing})
}

// addShovel moves messages with their keys, and lets go of each only once the far broker has confirmed it.
func (d *definitions) addShovel(name, from, queue string, queueArguments object, to, exchange string) {
	value := object{
		"src-protocol": "amqp091", "src-uri": from, "src-queue": queue, "src-prefetch-count": 1000, "src-delete-after": "never",
		"dest-protocol": "amqp091", "dest-uri": to, "dest-exchange": exchange,
		"ack-mode": "on-confirm", "reconnect-delay": 2,
	}
	// An import starts shovels before it declares queues, and a shovel declares its source queue if that is missing.
	if len(queueArguments) > 0 {
		value["src-queue-args"] = queueArguments
	}
	d.Parameters = append(d.Parameters, object{"vhost": d.vhost, "component": "shovel", "name": name, "value": value})
}

// hashPassword gives RabbitMQ's salted form. The salt follows from the password, so that the same
// list gives the same files.
func hashPassword(password string) string {
	seed := sha256.Sum256([]byte("salt " + password))
	salt := seed[:4]
	sum := sha256.Sum256(slices.Concat(salt, []byte(password)))
	return base64.StdEncoding.EncodeToString(slices.Concat(salt, sum[:]))
}
