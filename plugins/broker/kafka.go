package broker

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"stationgate/plugins"
)

// Kafka is the settings that say how to reach a Kafka cluster. Embed it in a config.
type Kafka struct {
	Brokers []string `toml:"brokers"` // any few of one cluster
	UseTLS  bool     `toml:"tls"`     // any setting of plugins.TLS implies it
	SASL    string   `toml:"sasl"`    // the mechanism, when there is a username
	plugins.Login
	plugins.TLS

	monitor plugins.Monitor
}

// Metered returns settings whose connections count their bytes on the wire.
func (c Kafka) Metered(monitor plugins.Monitor) *Kafka {
	c.monitor = monitor
	return &c
}

const (
	saslPlain    = "plain"
	saslSCRAM256 = "scram-sha-256"
	saslSCRAM512 = "scram-sha-512"

	defaultPort = "9092"
)

// NewKafka returns the defaults.
func NewKafka() Kafka { return Kafka{SASL: saslSCRAM512} }

// Validate reports every setting that is wrong.
func (c *Kafka) Validate() error {
	errs := []error{c.Login.Validate(), c.TLS.Validate()}
	bad := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if len(c.Brokers) == 0 {
		bad(`brokers: required, such as ["kafka1.example:9092"]`)
	}
	for i, broker := range c.Brokers {
		if !isAddress(broker) { // not shown, as it may be a URL with a password
			bad(`brokers: entry %d is not a host and port, such as "kafka1.example:9092"; give each broker an entry of its own`, i+1)
		}
	}
	if known := []string{saslPlain, saslSCRAM256, saslSCRAM512}; !slices.Contains(known, strings.ToLower(c.SASL)) {
		bad("sasl: %q is not one of %v", c.SASL, known)
	}
	if hasPassword := c.Password != "" || c.PasswordFile != ""; hasPassword != (c.Username != "") {
		bad("username: a login needs both username and password (or password_file)")
	}
	return errors.Join(errs...)
}

func (c *Kafka) encrypted() bool { return c.UseTLS || c.TLS != plugins.TLS{} }

// ExposesPassword reports whether the password would travel unencrypted.
func (c *Kafka) ExposesPassword() bool {
	return c.Username != "" && strings.EqualFold(c.SASL, saslPlain) && !c.encrypted()
}

func isAddress(broker string) bool {
	host, port, err := net.SplitHostPort(broker)
	if err != nil && !strings.Contains(broker, ":") {
		host, port, err = broker, defaultPort, nil
	}
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && host != "" && !strings.ContainsAny(host, "/@, ")
}
