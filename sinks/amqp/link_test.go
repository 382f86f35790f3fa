//go:build servers

package amqp

import (
	"context"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

// viaLink returns a config that gives up on a silent link within seconds.
func viaLink(t *testing.T) (*Config, *rig.Link) {
	t.Helper()
	v := newVhost(t)
	link := rig.NewLink(t, v.Rabbit.Addr)
	c := guest(v.URLVia(link.Addr))
	c.Heartbeat = plugins.Duration(3 * time.Second)
	return c, link
}

func TestOpeningEndsWithItsContextAtEveryStep(t *testing.T) {
	t.Parallel()
	c, link := viaLink(t)
	c.Heartbeat = plugins.Duration(10 * time.Minute) // or one might be counted among the bytes of the opening
	open(t, c)
	for whole, at := link.Carried(rig.Down), 0; at < whole; at += max(1, min(100, (whole-at)/2), 8) {
		link.Set(rig.Conditions{Stall: rig.Down, StallAfter: at})
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		env, _ := plugintest.NewEnv()
		_, err := c.Open(ctx, env)
		cancel()
		if err == nil || plugins.AsRefusal(err) != nil || strings.Contains(err.Error(), "refused") {
			t.Errorf("with the link stalled after %d of %d bytes, Open returned %v", at, whole, err)
		}
	}
}

func TestASilentLinkIsNoticedWhileIdle(t *testing.T) {
	t.Parallel()
	c, link := viaLink(t)
	s := open(t, c)
	link.Set(rig.Conditions{Swallow: rig.Both})
	mentions(t, s.failure(), "nothing has come from the broker")
}

func TestABrokerThatStopsReadingIsGivenUpOn(t *testing.T) {
	t.Parallel()
	c, link := viaLink(t)
	s := open(t, c)
	link.Set(rig.Conditions{Stall: rig.Both})
	mentions(t, s.failure(plugintest.Envelope(plugins.Other, make([]byte, plugins.MaxBulletin))), "for 6s")
}

func TestASlowLinkIsNotADeadOne(t *testing.T) {
	t.Parallel()
	c, link := viaLink(t)
	link.Set(rig.Conditions{Rate: 30_000})
	s := open(t, c)
	const size = 300_000 // ten seconds, which is over three heartbeats
	s.expect("y", plugintest.Envelope(plugins.Other, make([]byte, size)))
	if sent := s.Counter(countSent); sent < size {
		t.Errorf("%d bytes were counted as sent", sent)
	}
}

func TestBulletinsDoNotWaitForEachOthersConfirms(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	link := rig.NewLink(t, v.Rabbit.Addr)
	s := open(t, guest(v.URLVia(link.Addr)))
	s.expect("y", plugintest.Envelopes(1)...)
	link.Set(rig.Conditions{Stall: rig.Down})
	for range 10 {
		rig.Must(t, s.Send(t.Context(), plugintest.Envelopes(maxAhead/10), func(int, error) {}))
	}
	rig.Eventually(t, "all to reach the broker unconfirmed", func() bool { return v.Depth(rig.Queue) == 1+maxAhead })
}

func TestABacklogFillsALongLinkOnAConnectionThatEndsWithIt(t *testing.T) {
	t.Parallel()
	v := newVhost(t)
	link := rig.NewLink(t, v.Rabbit.Addr)
	link.Set(rig.Conditions{Delay: 20 * time.Millisecond})
	s, batch := open(t, guest(v.URLVia(link.Addr))), plugintest.Envelopes(5000)
	connections := func() string {
		return v.Rabbit.Eval(t, `length([C || C <- rabbit_networking:connection_info_all([vhost]), C == [{vhost, <<%q>>}]]).`, v.Name)
	}
	s.expect(strings.Repeat("y", len(batch)), batch...)
	rig.Eventually(t, "one connection to be left", func() bool { return connections() == "1" })
	if tally := arrives(t, v, batch, strings.Repeat("y", len(batch))); link.Connections() != 2 || tally.Repeats > 0 {
		t.Errorf("%d connections, and %+v", link.Connections(), tally)
	}
}

func TestTLSWithAPrivateCAAndAClientCertificate(t *testing.T) {
	t.Parallel()
	certs, strangers := rig.NewCerts(t), rig.NewCerts(t)
	r := rig.StartRabbit(t, rig.RabbitOptions{
		TLS: certs, Plugins: []string{"rabbitmq_auth_mechanism_ssl"},
		Conf: "auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = EXTERNAL\nssl_cert_login_from = common_name",
	})
	v := r.NewVhost(t)
	v.AddUser(rig.Station, "unused")
	secure := func(change func(*Config)) *Config {
		c := guest("amqps://" + r.TLSAddr + "/" + v.Name)
		c.TLS = plugins.TLS{CAFile: plugins.File(certs.CA), CertFile: plugins.File(certs.ClientCert), KeyFile: plugins.File(certs.ClientKey)}
		change(c)
		return c
	}
	open(t, secure(func(*Config) {})).expect("yy", plugintest.Envelopes(2)...)
	open(t, secure(func(c *Config) { c.Login = plugins.Login{} })).expect("y", plugintest.Envelopes(1)...)

	for want, spoil := range map[string]func(*Config){
		"set ca_file":            func(c *Config) { c.CAFile = plugins.File(strangers.CA) },
		"in urls or server_name": func(c *Config) { c.ServerName = "mq.example" },
		"client certificate":     func(c *Config) { c.CertFile, c.KeyFile = "", "" },
		"amqp:// or amqps://":    func(c *Config) { c.URLs[0], c.TLS = "amqp://"+r.TLSAddr, plugins.TLS{} },
	} {
		_, err := tryOpen(t, secure(spoil))
		if mentions(t, err, want); want != "amqp:// or amqps://" && plugins.AsRefusal(err) == nil {
			t.Errorf("%v is not marked as a refusal", err)
		}
	}
}
