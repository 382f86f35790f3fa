package broker

import (
	"strings"
	"testing"
)

func TestURLsMeanWhatTheyDoToOtherClients(t *testing.T) {
	for text, want := range map[string][2]string{
		"amqp://mq.example":         {"mq.example:5672", "/"},
		"AMQPS://mq.example/":       {"mq.example:5671", "/"},
		"amqp://mq.example:1/%2f":   {"mq.example:1", "/"},
		"amqps://[::1]/hubei%2Fobs": {"[::1]:5671", "hubei/obs"},
	} {
		if b, err := ParseAMQP(text); err != nil || [2]string{b.HostPort, b.Vhost} != want {
			t.Errorf("%q gave %+v, %v; want %v", text, b, err, want)
		}
	}
}

func FuzzParseAMQP(f *testing.F) {
	f.Add("amqps://mq.example:5671/v")
	f.Add("amqp://u:123/t@h/")
	f.Fuzz(func(t *testing.T, text string) {
		b, err := ParseAMQP(text)
		if err == nil && (b.Host == "" || b.Vhost == "" || strings.Contains(text, "@")) {
			t.Errorf("%q was taken as %+v", text, b)
		}
	})
}
