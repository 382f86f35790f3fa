package amqp

import (
	"fmt"
	"strings"

	"stationgate/plugins"
	"stationgate/plugins/broker"
)

// name is a template for a routing key or a queue. It is split at each {Type}, because that is the only value
// whose dots are kept, to separate words of the key.
type name []plugins.Template

func parseName(text string) (name, error) {
	var n name
	for part := range strings.SplitSeq(text, "{Type}") {
		template, err := plugins.ParseTemplate(part)
		if err != nil {
			return nil, err
		}
		n = append(n, template)
	}
	return n, nil
}

func validateName(text string) error {
	n, err := parseName(text)
	if err == nil && len(n.expand(new(plugins.NewEnvelope("", nil)))) > broker.MaxAMQPName {
		return fmt.Errorf("longer than AMQP's %d bytes", broker.MaxAMQPName)
	}
	return err
}

func (n name) expand(e *plugins.Envelope) string {
	text := n[0].Expand(e, word)
	for _, part := range n[1:] {
		text += broker.SafeName(e.Get(plugins.Type)) + part.Expand(e, word)
	}
	return text
}

// word makes a value one word of a key, by replacing dots, wildcards and other special characters.
func word(value string) string { return strings.ReplaceAll(broker.SafeName(value), ".", "_") }

// commandQueue returns the name of the station's own queue.
func (c *Config) commandQueue(station plugins.Station) (string, error) {
	queue, err := parseName(c.CommandQueue)
	if err != nil {
		return "", err
	}
	e := plugins.NewEnvelope("", nil)
	e.Level = station.Level
	e.Set(plugins.IIIII, station.ID)
	e.Set(plugins.Sender, station.ID)
	e.Set(plugins.CCCC, station.Province)
	return queue.expand(&e), nil
}

// stationIn returns the word of key that stands where the template has {IIIII}. It returns nothing for a
// key of another form, as when a command is published straight to its queue.
func stationIn(key, template string) string {
	for want := range strings.SplitSeq(template, ".") {
		var got string
		got, key, _ = strings.Cut(key, ".")
		if want == "{IIIII}" {
			return got
		}
		if got != want && !strings.Contains(want, "{") {
			break
		}
	}
	return ""
}
