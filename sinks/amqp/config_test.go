package amqp

import (
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func guest(urls ...string) *Config {
	c := NewConfig()
	c.URLs, c.Username, c.Password = urls, "guest", "guest"
	return c
}

func TestValidateNamesTheSettingAndNeverThePassword(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"urls: required":              func(c *Config) { c.URLs = nil },
		"urls: entry 2 holds a user":  func(c *Config) { c.URLs = append(c.URLs, "amqp://u:s3cret@mq.example/") },
		"urls: entry 1 holds a user":  func(c *Config) { c.URLs[0] = "amqp://u:123/s3cret@mq.example/" },
		"urls: entry 1 is not of":     func(c *Config) { c.URLs[0] = "mq.example:5672" },
		"urls: entry 1 has a ? or #":  func(c *Config) { c.URLs[0] += "?password=s3cret" },
		"urls: entry 1 has a port":    func(c *Config) { c.URLs[0] = "amqp://mq.example:99999" },
		"urls: there are TLS":         func(c *Config) { c.CAFile = "ca.pem" },
		"username: required":          func(c *Config) { c.Username = "" },
		"exchange: longer":            func(c *Config) { c.Exchange = strings.Repeat("x", 256) },
		"routing_key: {station} is":   func(c *Config) { c.RoutingKey = "R.{station}" },
		"routing_key: longer":         func(c *Config) { c.RoutingKey = strings.Repeat("x", 256) },
		"command_queue: must name":    func(c *Config) { c.CommandQueue = "" },
		"command_key: a { has no":     func(c *Config) { c.CommandKey = "R.{IIIII" },
		"heartbeat: 0s is not betwee": func(c *Config) { c.Heartbeat = 0 },
	} {
		c := guest("amqp://mq.example/")
		if err := c.Validate(); err != nil {
			t.Fatal(err)
		}
		spoil(c)
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzValuesStayInTheirWordOfTheKey(f *testing.F) {
	f.Add("57494")
	f.Add("1.#.*../武汉")
	key, err := parseName("R.{IIIII}.{Filename}.{Type}")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, value string) {
		e := plugintest.Envelope(plugins.Other, nil)
		e.Set(plugins.IIIII, value)
		e.Set(plugins.Filename, value)
		got := key.expand(&e)
		if parts := strings.SplitN(got, ".", 4); parts[3] != e.Get(plugins.Type) || strings.ContainsAny(got, "#*") {
			t.Errorf("%q gave the key %q", value, got)
		}
	})
}

func TestALifetimeIsNeverShortened(t *testing.T) {
	for ttl, want := range map[time.Duration]string{0: "", 1: "1", 1500 * time.Microsecond: "2", time.Hour: "3600000", maxTTL + 1: ""} {
		if got := expiration(ttl); got != want {
			t.Errorf("%v gave %q, want %q", ttl, got, want)
		}
	}
}

func TestACommandsStationComesOnlyFromACommandKey(t *testing.T) {
	for key, want := range map[string]string{
		"R.OBS_CTL.BCWH.N.57494.CMD":   "57494",
		"R.OBS_CTL.BCWH.P.A1135.A.B.C": "A1135",
		"Q.OBS_CTL.BCWH.57494":         "",
		"R.OTHER.BCWH.N.57494.CMD":     "",
		"R.OBS_CTL":                    "",
	} {
		if got := stationIn(key, NewConfig().CommandKey); got != want {
			t.Errorf("%s gave %q, want %q", key, got, want)
		}
	}
}

func TestACommandsHeadersMayBeOfAnyPlainType(t *testing.T) {
	c := command(amqp091.Delivery{
		MessageId: "id", Body: make([]byte, 1<<20),
		Headers: amqp091.Table{"lifeCycle": int32(60), "IIIII": []byte("57494"), "SendTime": time.Unix(0, 0)},
	}, "")
	for name, want := range map[string]string{"UUID": "id", "lifeCycle": "60", "IIIII": "57494", "SendTime": "1970-01-01 00:00:00"} {
		if c.Headers[name] != want {
			t.Errorf("%s is %q, want %q", name, c.Headers[name], want)
		}
	}
	if len(c.Body) != plugins.MaxCommand+1 {
		t.Errorf("an oversized body was cut to %d bytes", len(c.Body))
	}
}
