//go:build servers

package commands

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
)

type action func(*amqp.Channel) error

// as does something as a generated user, on a connection of its own.
func as(t *testing.T, n rig.Network, user, vhost string, do action) error {
	t.Helper()
	password, err := os.ReadFile(n.PasswordFile(user))
	rig.Must(t, err)
	login := &amqp.PlainAuth{Username: user, Password: strings.TrimSpace(string(password))}
	conn, err := amqp.DialConfig(n.URL(vhost), amqp.Config{SASL: []amqp.Authentication{login}})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseDeadline(time.Now().Add(rig.Patience)) }()
	ch, err := conn.Channel()
	rig.Must(t, err)
	return do(ch)
}

func publish(exchange, key string, message amqp.Publishing) action {
	return func(ch *amqp.Channel) error {
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		if err := ch.Confirm(false); err != nil {
			return err
		}
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
		if err == nil && !confirm.Wait() {
			return <-closed
		}
		return err
	}
}

func send(exchange, key string) action { return publish(exchange, key, amqp.Publishing{}) }

func read(queue string) action {
	return func(ch *amqp.Channel) error {
		_, _, err := ch.Get(queue, false) // never acknowledged, so it goes back
		return err
	}
}

func bind(queue, exchange string) action {
	return func(ch *amqp.Channel) error { return ch.QueueBind(queue, "#", exchange, false, nil) }
}

func declare(ch *amqp.Channel) error {
	_, err := ch.QueueDeclare("", false, true, true, false, nil)
	return err
}

func forbidden(err error) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && (refusal.Code == amqp.AccessRefused || refusal.Code == amqp.NotAllowed)
}

func TestEachUserCanDoItsOwnWorkAndNobodyElses(t *testing.T) {
	t.Parallel()
	n := network(t)
	for _, c := range []struct {
		user, vhost, what string
		may               bool
		do                action
	}{
		{"57494", "BCWH", "publish its own", true, send("X.OBS", "R.OBS.BCWH.N.57494.OTHER")},
		{"57494", "BCWH", "publish its second station's", true, send("X.OBS", "R.OBS.BCWH.P.Q1001.OTHER")},
		{"57494", "BCWH", "read its commands", true, read("Q.OBS_CTL.BCWH.57494")},
		{"57494", "BCWH", "publish as another", false, send("X.OBS", "R.OBS.BCWH.N.50099.OTHER")},
		{"57494", "BCWH", "publish as a longer id", false, send("X.OBS", "R.OBS.BCWH.N.574940.OTHER")},
		{"57494", "BCWH", "publish as another province", false, send("X.OBS", "R.OBS.BEPK.N.57494.OTHER")},
		{"57494", "BCWH", "publish straight to the uplink", false, send("", "Q.OBS.BABJ")},
		{"57494", "BCWH", "send a command", false, send("X.OBS_CTL", "R.OBS_CTL.BCWH.N.50099.CMD")},
		{"57494", "BCWH", "send one straight to a queue", false, send("", "Q.OBS_CTL.BCWH.50099")},
		{"57494", "BCWH", "read another's commands", false, read("Q.OBS_CTL.BCWH.50099")},
		{"57494", "BCWH", "bind its queue to them", false, bind("Q.OBS_CTL.BCWH.57494", "X.OBS_CTL")},
		{"57494", "BCWH", "read the uplink", false, read("Q.OBS.BABJ")},
		{"57494", "BCWH", "make a queue", false, declare},
		{"57494", "BEPK", "enter another province", false, declare},
		{"57494", "BABJ", "enter the centre", false, send("X.OBS", "R.OBS.BCWH.N.57494.OTHER")},
		{"shovel.BCWH", "BABJ", "publish as another province", false, send("X.OBS", "R.OBS.BEPK.N.54511.OTHER")},
		{"shovel.BCWH", "BABJ", "read another's commands", false, read("Q.OBS_CTL.BEPK")},
		{"shovel.BCWH", "BABJ", "send a command", false, send("X.OBS_CTL", "R.OBS_CTL.BEPK.N.54511.CMD")},
		{"centre.operator", "BABJ", "take from the archive's queue", false, read(rig.Queue)},
		{"reader.CIMISS", "BABJ", "read its queue", true, read(rig.Queue)},
		{"reader.SUN", "BABJ", "read another's", false, read(rig.Queue)},
		{"reader.CIMISS", "BABJ", "send a command", false, send("X.OBS_CTL", "R.OBS_CTL.BCWH.N.50099.CMD")},
		{"57494", "BCWH", "publish its report", true, send("X.OBS", "R.OBS.BCWH.N.57494.CTL_REPORT")},
		{"receiver.BABJ", "BABJ", "read its queue", true, read(rig.Queue)},
		{"receiver.BABJ", "BABJ", "send a command", true, send("X.OBS_CTL", "R.OBS_CTL.BCWH.N.50099.CMD")},
		{"receiver.BABJ", "BABJ", "publish as a station", false, send("X.OBS", "R.OBS.BCWH.N.57494.OTHER")},
		{"reader.BCGZ.CIMISS", "BCGZ", "read its queue", true, read("Q.OBS.BCGZ.CIMISS")},
		{"reader.BCGZ.CIMISS", "BCGZ", "read the uplink", false, read("Q.OBS.BABJ")},
		{"operator.BCGZ", "BCGZ", "read a station's commands", false, read("Q.OBS_CTL.BCGZ.59287")},
		{"operator.BCGZ", "BABJ", "enter the centre", false, send("X.OBS_CTL", "R.OBS_CTL.BCWH.N.50099.CMD")},
	} {
		if err := as(t, n, c.user, c.vhost, c.do); c.may && err != nil || !c.may && !forbidden(err) {
			t.Errorf("%s, trying to %s: %v", c.user, c.what, err)
		}
	}
}

func TestBulletinsAreSharedOutByKindAndOrigin(t *testing.T) {
	t.Parallel()
	n := network(t)
	national := n.Vhost(t, rig.National)
	north, sun := national.Collect("Q.OBS.BABJ.NORTH"), national.Collect("Q.OBS.BABJ.SUN")
	const radiation = "R.OBS.BCWH.N.50099.D.0001.0006.R001"
	// Other clients than ours may name their user, which the shovel must be able to pass on.
	rig.Must(t, as(t, n, "50099", "BCWH", publish("X.OBS", "R.OBS.BCWH.N.50099.OTHER", amqp.Publishing{UserId: "50099"})))
	rig.Must(t, as(t, n, "50099", "BCWH", send("X.OBS", radiation)))
	if got := sun.Wait(1)[0].RoutingKey; got != radiation {
		t.Errorf("SUN got %s", got)
	}
	const siteKind = "R.OBS.BCWH.N.50099.SOIL"
	all := national.Collect("Q.OBS.BABJ.ALL")
	rig.Must(t, as(t, n, "50099", "BCWH", send("X.OBS", siteKind)))
	rig.Eventually(t, "ALL=* to take a kind that a site added", func() bool {
		return slices.ContainsFunc(all.All(), func(d amqp.Delivery) bool { return d.RoutingKey == siteKind })
	})
	rig.Must(t, as(t, n, "54513", "BEPK", send("X.OBS", "R.OBS.BEPK.N.54513.OTHER")))
	for _, d := range north.Wait(1) {
		if !strings.HasPrefix(d.RoutingKey, "R.OBS.BEPK.") {
			t.Errorf("NORTH got %s", d.RoutingKey)
		}
	}
}

func TestAMisSetDevicesBulletinIsHeldAndBlocksNothing(t *testing.T) {
	t.Parallel()
	n, line := network(t), rig.NewPty(t)
	national := n.Vhost(t, rig.National)
	for _, id := range []string{"57494", "Q1001", "50098"} {
		national.Declare(rig.Exchange, "test.mis-set", "R.OBS.BCWH.*."+id+".A.#", nil)
	}
	inbox := national.Collect("test.mis-set")
	d := rig.NewDaemon(t, n.Gateway("57494", rig.Province, n.Rabbit.Addr, "Q1001")+line.Input("aws")).Start().WaitUp()
	for minute, id := range []string{"57494", "50098", "Q1001", "57494"} {
		line.WriteLine(rig.Frame(id, minute))
	}
	d.WaitStatus("one to be held", func(s rig.Status) bool { return s.Spool.Held == 1 && s.Drained() && s.Input("aws").Accepted >= 3 })
	rig.Eventually(t, "the three others", func() bool {
		arrived := map[string]bool{}
		for _, d := range inbox.All() {
			arrived[d.MessageId] = true
		}
		return len(arrived) == 3
	})
	if held := d.MustRun("list", "--held"); !strings.Contains(held, "50098") {
		t.Errorf("held:\n%s", held)
	}
	if out, err := centre(t, "send", "--list", "stations.csv", "--station", "Q1001", "@ping"); err != nil || !strings.Contains(out, "pong") {
		t.Errorf("the gateway's second station gave %q, %v", out, err)
	}
}

// This one has a node of its own, which it loads as the manual says to.
func TestDefinitionsImportWithRabbitmqctlAndALeaverIsLockedOut(t *testing.T) {
	t.Parallel()
	certs := rig.NewCerts(t)
	n := rig.Network{Rabbit: rig.StartRabbit(t, rig.RabbitOptions{Plugins: []string{rig.Shovel}, TLS: certs})}
	url := "amqps://" + strings.Replace(n.Rabbit.TLSAddr, "127.0.0.1", "localhost", 1) + "/BABJ?certfile=" + certs.ClientCert + "&keyfile=" + certs.ClientKey
	const list, key = "station,province\n57494,BCWH\n", "R.OBS.BCWH.N.57461.OTHER"

	for _, file := range n.Generate(t, list+"57461,BCWH\n", url, "--shovel-ca-file", rig.NewCerts(t).CA) {
		n.ImportWithCtl(t, file)
	}
	rig.Eventually(t, "the import", func() bool { return as(t, n, "57461", "BCWH", read("Q.OBS_CTL.BCWH.57461")) == nil })
	rig.Eventually(t, "a shovel to distrust the certificate", func() bool {
		log, _ := os.ReadFile(n.Rabbit.Dir + "/log")
		return strings.Contains(string(log), "tls_alert")
	})
	rig.Must(t, as(t, n, "57461", "BCWH", send("X.OBS", key)))
	if running := n.Shovels(t); running > 0 {
		t.Errorf("%d shovels trust an unknown authority", running)
	}

	n.Import(t, n.Generate(t, list, url, "--shovel-ca-file", certs.CA)...)
	if got := n.Vhost(t, rig.National).Collect(rig.Queue).Wait(1)[0].RoutingKey; got != key {
		t.Errorf("the shovel brought %s", got)
	}
	rig.Must(t, as(t, n, "57494", "BCWH", read(rig.CommandQueue)))
	if err := as(t, n, "57461", "BCWH", send("X.OBS", key)); !forbidden(err) {
		t.Errorf("a station that left the list, publishing: %v", err)
	}

	// What a shovel brings and no binding takes is kept.
	national := n.Vhost(t, rig.National)
	national.Unbind("R.OBS.#")
	rig.Must(t, as(t, n, "57494", "BCWH", send("X.OBS", "R.OBS.BCWH.N.57494.OTHER")))
	national.Collect("Q.UNROUTED.BABJ").Wait(1)
}
